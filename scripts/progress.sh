# Sourced by the other scripts.

# Takes a label and a command. Prints a dot for each of Ninja's steps, and the command's output only if it fails.
quietly() {
  local log line start=$SECONDS
  log=$(mktemp)
  printf '%s ' "$1"
  if "${@:2}" 2>&1 | tee "$log" | while read -r line; do [[ $line != \[*/*\]* ]] || printf .; done; then
    echo " $((SECONDS - start)) s"
    rm "$log"
  else
    echo " failed:"
    cat "$log" >&2
    rm "$log"
    return 1
  fi
}
