sonde_folder(sonde_command sonde_probe dep::json dep::deflate dep::event)
# The self-test looks for these functions by name, also in a stripped sonde.
target_link_options(sonde_features INTERFACE "LINKER:--export-dynamic-symbol=sonde_load_*")
# It also reads their source lines, which a release has for no other file.
set_source_files_properties(doctor/workloads.cpp PROPERTIES COMPILE_OPTIONS -g1 SKIP_PRECOMPILE_HEADERS ON)
foreach(module host Core Util)
  string(TOLOWER script_${module}_py name)
  sonde_embed(sonde_features ${name} script/python/${module}.py)
endforeach()
