# Hands a compiler's command to the build script that is running CMake, and waits for its answer.
# The build script reads the command, its folder and its variables from /proc.
# shellcheck shell=sh disable=SC2094,SC2154,SC3013

# The first variable names one of the build script's open files, so this is false once that script has ended.
is_served() { [ "$CUDAGEN_SERVER" -ef "$CUDAGEN_SERVER_FOLDER/requests" ]; }

reply=$CUDAGEN_SERVER_FOLDER/$$
if ! is_served || ! mkfifo "$reply"; then
  exec "$@"
fi
# To open a FIFO for both reading and writing never blocks. To read it blocks only while the build script has it open.
{
  echo $$ 1<>"$CUDAGEN_SERVER_FOLDER/requests"
  until read -r answer <&9; do
    is_served || exit 1
    [ -e "$reply.refused" ] && rm "$reply.refused" && break
    sleep 0.003
  done
} 8<>"$reply" 9<"$reply" 8>&-
case $answer in
  done) ;;
  printed) cat "$reply.printed" >&2 ;;
  *) exec "$@" ;;
esac
