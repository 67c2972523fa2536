sonde_folder(sonde_perfdata dep::traceevent)
