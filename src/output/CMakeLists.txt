sonde_folder(sonde_analysis sonde_resolve sonde_tracepoints dep::json dep::deflate)
