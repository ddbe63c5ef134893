# Completion for heapwatch. It asks the program for its commands, options and choices.
# shellcheck shell=bash

# An option that is given a wrong value lists the right ones.
_heapwatch_choices() {
	"$1" "$2" '?' 2>&1 | sed -n 's/.*; choose //; T; s/,\| or / /gp'
}

_heapwatch() {
	local cur prev words cword split i
	_init_completion -s || return
	for ((i = 1; i < cword; i++)); do
		if [[ ${words[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done

	local help argument='' choices=''
	help=$("$1" --help)
	if [[ $prev =~ ^--?[a-zA-Z-]+$ ]]; then
		argument=$(sed -nE "s/^ +(-., )?--[a-z-]+ ([A-Z][^ ]*).*/\2/p" \
			<(grep -E "^ +($prev, |(-., )?$prev )" <<<"$help"))
	fi
	case $argument in
	PID*) _pids && return ;;
	COMM) _pnames && return ;;
	FILE* | PATH) _filedir && return ;;
	DIR) _filedir -d && return ;;
	METRIC | VIEW | FORMAT) choices=$(_heapwatch_choices "$1" "$prev") ;;
	UNIT) choices=$(systemctl list-units --plain --no-legend 2>/dev/null | cut -d ' ' -f 1) ;;
	?*) return ;;
	*)
		[[ $split == true ]] && return
		if [[ $cur == -* ]]; then
			choices=$(sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p' <<<"$help")
		elif ((cword == 1)); then
			choices=$(sed -nE 's/^  heapwatch ([a-z]+).*/\1/p' <<<"$help")
		else
			if [[ ${words[1]} == inspect ]]; then _filedir; else _filedir '@(hw|syscap)'; fi
			[[ " ${words[*]} " == *" --top "* || ${words[1]} == top ]] &&
				choices="$(_heapwatch_choices "$1" --sort) $(_heapwatch_choices "$1" --view)"
		fi
		;;
	esac
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$choices" -- "$cur")
} && complete -F _heapwatch heapwatch
