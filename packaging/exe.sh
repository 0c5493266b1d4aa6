# shellcheck shell=sh disable=SC2154 # scripts/package sets the variables.
# Gives the binary for Windows as it is, since that needs no other file.

cp "$binary" "$folder/$program"
echo "$program"
