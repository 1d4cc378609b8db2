//! Format 1 kept live teams' conversations in a table of their own, with mail as tagged text. This appends them to the
//! journal. It works on plain JSON, so that it stays as it is when the types change.

use std::collections::VecDeque;

use rusqlite::Connection;
use serde_json::{Value, json};

use super::Error;

pub fn move_histories(db: &Connection) -> Result<(), Error> {
    let mut lanes = db.prepare("SELECT DISTINCT team, lane FROM history ORDER BY team, lane")?;
    let lanes: Vec<(i64, i64)> =
        lanes.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?;
    for (team, lane) in lanes {
        let part = |kind: i64, number: i64| {
            let sql = "SELECT json FROM parts WHERE team = ? AND kind = ? AND number = ?";
            db.query_row(sql, (team, kind, number), |row| row.get::<_, String>(0))
                .ok()
                .and_then(|it| serde_json::from_str::<Value>(&it).ok())
        };
        // A damaged team is reported when it is loaded, and must not keep the others from opening.
        let Some((mut head, member)) = part(0, 0).zip(part(2, lane / 2)) else { continue };
        let mut seq = head["last_seq"].as_i64().unwrap_or_default();
        db.execute("INSERT INTO conversations VALUES (?, ?, ?)", (team, lane, seq + 1))?;
        let mut entries = db.prepare("SELECT json FROM history WHERE team = ? AND lane = ? ORDER BY place")?;
        let (mut rows, mut calls) = (entries.query((team, lane))?, VecDeque::new());
        while let Some(row) = rows.next()? {
            let (kind, text, entry) =
                convert(&serde_json::from_str(&row.get::<_, String>(0)?).unwrap_or_default(), &mut calls);
            seq += 1;
            let event = json!({
                "seq": seq, "at": member["last_activity"], "kind": kind, "member": lane / 2,
                "text": { "level": member["subject"]["taint"], "value": text },
                "detail": { "is_subagent": lane % 2 == 1, "is_minor": true, "entry": entry },
            });
            db.execute("INSERT INTO events VALUES (?, ?, ?, 1, ?)", (team, seq, lane, event.to_string()))?;
        }
        head["last_seq"] = seq.into();
        db.execute("UPDATE parts SET json = ? WHERE team = ? AND kind = 0", (head.to_string(), team))?;
    }
    Ok(db.execute_batch("DROP TABLE history")?)
}

/// Gives the event's kind, text and entry. `calls` are the names of the calls that have no result yet.
fn convert(old: &Value, calls: &mut VecDeque<Value>) -> (&'static str, Value, Value) {
    let Some((name, fields)) = old.as_object().and_then(|it| it.iter().next()) else {
        return ("tool_call", json!(""), old.clone());
    };
    match name.as_str() {
        "start" => (
            "prompt",
            fields["system"].clone(),
            json!({ "start": { "tools": fields["tools"], "outline": fields["outline"] } }),
        ),
        "mail" => ("delivered", json!(""), json!({ "mail": parcels(fields) })),
        "reply" => {
            let mut reply = fields["reply"].clone();
            *calls = reply["calls"].as_array().into_iter().flatten().map(|call| call["name"].clone()).collect();
            let text = reply.as_object_mut().and_then(|reply| reply.shift_remove("text")).unwrap_or_default();
            reply["prompt_tokens"] = fields["prompt_tokens"].clone();
            ("model_call", text, json!({ "reply": reply }))
        }
        _ => {
            let (tool, has_failed) = (calls.pop_front().unwrap_or_default(), fields["failed"] == true);
            let opened = if tool == "open_message" { parcels(&fields["text"]) } else { Vec::new() };
            let text = if opened.is_empty() { fields["text"].clone() } else { json!("") };
            let outcome = if has_failed { "failed" } else { "done" };
            ("tool_result", text, json!({ "result": { "outcome": outcome, "opened": opened, "saw": fields["saw"] } }))
        }
    }
}

fn parcels(tagged: &Value) -> Vec<Value> {
    let parse = |tagged: &str| {
        let (head, text) = tagged.trim_start().strip_prefix("<team-msg from=")?.split_once(">\n")?;
        let (from, kind) = head.rsplit_once(" kind=")?;
        let sealed =
            text.strip_prefix("[Sealed: ").and_then(|rest| rest.strip_suffix(". Open it, or attach it unread.]"));
        let sealed = sealed.filter(|level| ["INTERNAL", "CONFIDENTIAL", "RESTRICTED"].contains(level));
        let body = sealed.map_or_else(|| json!({ "text": text }), |level| json!({ "sealed": level }));
        Some(json!({ "from": from.parse::<Value>().ok()?, "kind": kind.parse::<Value>().ok()?, "body": body }))
    };
    tagged.as_str().unwrap_or_default().split_terminator("\n</team-msg>").filter_map(parse).collect()
}
