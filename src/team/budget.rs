//! Spending. A call counts from when it starts, so budgets hold when members call at once and across a crash.

use std::{iter::Sum, ops::Add};

use serde::{Deserialize, Serialize};

use super::{MemberId, ReasonCode, Status, Team};
use crate::{classification::Text, spec::Budget};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub model_calls: u64,
    /// Cached ones included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    /// Of the calls to models with a known price.
    pub cost_usd: f64,
}

impl Usage {
    fn tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The setting that this much use would break, and the flag that raises it.
    fn excess(self, budget: Budget) -> Option<String> {
        let (setting, limit) = if self.model_calls > budget.max_model_calls {
            ("max_model_calls", budget.max_model_calls.to_string())
        } else if let Some(limit) = budget.max_tokens.filter(|limit| self.tokens() > *limit) {
            ("max_tokens", limit.to_string())
        } else if self.cost_usd > budget.max_cost_usd {
            ("max_cost_usd", budget.max_cost_usd.to_string())
        } else {
            return None;
        };
        let flag = setting.replace('_', "-");
        Some(format!("the next model call would pass {setting} ({limit}); raise it with `resume --{flag}`"))
    }
}

/// Saturates, since the counts come from servers.
impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            model_calls: self.model_calls.saturating_add(other.model_calls),
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            cost_usd: (self.cost_usd + other.cost_usd).min(f64::MAX),
        }
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), Add::add)
    }
}

/// What a model call is expected to use.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Forecast {
    /// Sending the prompt, which is certain.
    pub prompt: Usage,
    /// Room for the reply, so that calls made at once can't all take the last of a budget.
    pub reply: Usage,
}

/// New limits; those left out stay.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct BudgetChange {
    pub max_model_calls: Option<u64>,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
}

const ONE_CALL: Usage = Usage { model_calls: 1, input_tokens: 0, output_tokens: 0, cached_tokens: 0, cost_usd: 0.0 };

impl Team {
    pub fn usage(&self) -> Usage {
        self.members.iter().map(|member| member.usage).sum()
    }

    /// Refuses a change of models after which a limit on cost that the user set would no longer count some member.
    pub fn check_prices_since(&self, before: &Self) -> Result<(), String> {
        let is_lost = |id: &MemberId| before.charter.seat(*id).has_price && !self.charter.seat(*id).has_price;
        match self.charter.ids().find(is_lost).filter(|_| self.head.budget.needs_prices) {
            Some(id) => {
                let model = &self.charter.seat(id).model;
                Err(format!(
                    "max_cost_usd can't be kept, as the price of {model} is unknown; set usd_per_million_tokens under \
                     [models.{model:?}] in config.toml"
                ))
            }
            None => Ok(()),
        }
    }

    /// Since the team was started or last continued.
    fn budgeted_usage(&self) -> Usage {
        let (all, before) = (self.usage(), self.head.spent_before.unwrap_or_default());
        Usage {
            model_calls: all.model_calls.saturating_sub(before.model_calls),
            input_tokens: all.input_tokens.saturating_sub(before.input_tokens),
            output_tokens: all.output_tokens.saturating_sub(before.output_tokens),
            cached_tokens: all.cached_tokens.saturating_sub(before.cached_tokens),
            cost_usd: all.cost_usd - before.cost_usd,
        }
    }

    /// Counts a model call, if it may start. One that would pass a budget pauses the team; one that only might, given
    /// the calls in flight, has to wait for those.
    pub fn start_call(&mut self, id: MemberId, forecast: Forecast) -> bool {
        if self.status() != Status::Running {
            return false;
        }
        let certain = self.budgeted_usage() + ONE_CALL + forecast.prompt;
        if let Some(reason) = certain.excess(self.head.budget) {
            self.pause(ReasonCode::Budget, Text::plain(reason));
            return false;
        }
        let in_flight = self.members.iter().filter_map(|member| member.reserved).map(|call| call.prompt + call.reply);
        if (certain + in_flight.sum()).excess(self.head.budget).is_some() {
            return false;
        }
        let now = self.now;
        let member = self.member_mut(id);
        (member.usage, member.reserved, member.last_activity) = (member.usage + ONE_CALL, Some(forecast), now);
        true
    }

    /// Replaces a call's forecast with the tokens and cost that it had.
    pub fn end_call(&mut self, id: MemberId, used: Usage) {
        let now = self.now;
        let member = self.member_mut(id);
        (member.usage, member.reserved, member.last_activity) = (member.usage + used, None, now);
    }

    /// Takes back a call that a pause kept from being answered; it counts again when it starts again.
    pub fn withdraw_call(&mut self, id: MemberId, used: Usage) {
        self.end_call(id, used);
        let usage = &mut self.member_mut(id).usage;
        usage.model_calls = usage.model_calls.saturating_sub(1);
    }

    /// Charges the prompt of a call whose end will never be seen, since a provider may bill it.
    pub fn charge_lost_call(&mut self, id: MemberId) {
        if let Some(forecast) = self.member(id).reserved {
            self.end_call(id, forecast.prompt);
        }
    }

    pub fn charge_lost_calls(&mut self) {
        self.charter.ids().for_each(|id| self.charge_lost_call(id));
    }

    pub(super) fn change_budget(&mut self, change: BudgetChange) -> Result<(), String> {
        if change.max_cost_usd.is_some_and(|limit| !(limit.is_finite() && limit > 0.0)) {
            return Err("max_cost_usd must be a positive number".into());
        }
        let old = self.head.budget;
        let budget = Budget {
            max_model_calls: change.max_model_calls.unwrap_or(old.max_model_calls),
            max_tokens: change.max_tokens.or(old.max_tokens),
            max_cost_usd: change.max_cost_usd.unwrap_or(old.max_cost_usd),
            needs_prices: old.needs_prices || change.max_cost_usd.is_some(),
        };
        if let Some(reason) = (self.budgeted_usage() + ONE_CALL).excess(budget) {
            return Err(reason);
        }
        self.head.budget = budget;
        Ok(())
    }
}
