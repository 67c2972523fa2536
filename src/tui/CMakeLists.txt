sonde_folder(sonde_output sonde_analysis dep::ncurses)
