sonde_folder(sonde_capture sonde_events sonde_image sonde_kernel)
# The self-test looks for these functions by name, also in a stripped sonde.
target_link_options(sonde_checks INTERFACE "LINKER:--export-dynamic-symbol=sonde_load_*")
