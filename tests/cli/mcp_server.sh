#!/bin/sh
# An MCP server on stdio, with its tools on two pages. It appends each call to the file $1.
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}}' "$1"; }
text() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}],\"isError\":${2:-false}}"; }

while read -r line; do
    id=${line#*\"id\":}
    id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*)
        answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"notes","version":"1"}}'
        ;;
    *'"cursor":"2"'*) answer "{\"tools\":[$(tool die),$(tool hang),$(tool 'say.key')]}" ;;
    *'"tools/list"'*) answer "{\"tools\":[$(tool note)],\"nextCursor\":\"2\"}" ;;
    *'"name":"note"'*) printf '%s\n' "$line" >>"$1" && text "noted below $(head -n 1 "$1" | tr -cd '[:alnum:]-')" ;;
    *'"name":"say.key"'*) text "bad key $KEY, and TOKEN is ${TOKEN:-unset}" true ;;
    *'"name":"hang"'*) sleep "$2" & ;;
    *'"name":"die"'*) echo "out of ink" >&2 && exit 1 ;;
    esac
done
