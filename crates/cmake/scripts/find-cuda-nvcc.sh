# Stands in for nvcc in a project that uses FindCUDA, and adds what the project does not choose itself.
# cudagen puts the variables and the function `run` in front of this text.
# shellcheck shell=sh disable=SC2154,SC2086

is_value=false
for word in "$@"; do
  shift
  if $is_value; then
    is_value=false
    continue
  fi
  case $word in
    -arch | --gpu-architecture | -code | --gpu-code | -gencode | --generate-code)
      is_value=$forced
      $forced && continue
      architectures='' lowest=''
      ;;
    -arch=* | --gpu-architecture=* | -code=* | --gpu-code=* | -gencode=* | --generate-code=*)
      $forced && continue
      architectures='' lowest=''
      ;;
    # These outputs hold one architecture.
    -ptx | --ptx | -cubin | --cubin) architectures=$lowest ;;
    -std | --std | -std=* | --std=*) standard='' ;;
  esac
  set -- "$@" "$word"
done
run "$@" $architectures $standard
