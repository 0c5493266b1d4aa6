#!/bin/sh
# Runs a program, then removes its folder. The program ends when its pipe closes, so this works even if Guichet is killed.
folder=$1
shift
"$@" 5>&-
exec 3<&- 4>&-
# Its helper processes may still be writing there for a moment.
rm -rf -- "$folder" || { sleep 1; rm -rf -- "$folder"; }
