sonde_folder(sonde_command sonde_probe sonde_web dep::json dep::deflate)
# The self-test looks for these functions by name, also in a stripped sonde.
target_link_options(sonde_features INTERFACE "LINKER:--export-dynamic-symbol=sonde_load_*")
