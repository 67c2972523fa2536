sonde_folder(sonde_text dep::ncurses)
