sonde_folder(dep::abseil dep::fmt Threads::Threads)
