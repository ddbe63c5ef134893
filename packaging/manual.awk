# heapwatch --help | awk -f manual.awk - heapwatch.1.in
# Fills the manual page's synopsis and options from the help, so that they cannot fall behind.

function roff(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	return "\\&" text
}

# The names, and after two or more spaces what they do. Long names leave only one.
function entry(line,    at) {
	sub(/^ +/, "", line)
	if (!match(line, /  +/) && !match(line, / [a-z]/))
		return ".TP\n.B " roff(line) "\n"
	at = RSTART
	text = substr(line, at)
	sub(/^ +/, "", text)
	return ".TP\n.B " roff(substr(line, 1, at - 1)) "\n" roff(text) "\n"
}

NR == FNR && /^  heapwatch / { synopsis = synopsis entry($0) }
NR == FNR && /^[A-Z].*:$/ && !/^Usage/ { options = options ".SS " substr($0, 1, length - 1) "\n" }
NR == FNR && /^ +-/ { options = options entry($0) }
NR == FNR { next }

$0 == "@SYNOPSIS@" { printf "%s", synopsis; next }
$0 == "@OPTIONS@" { printf "%s", options; next }
{ print }
