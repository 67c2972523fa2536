sonde_folder(sonde_base dep::elfutils dep::deflate dep::lzma dep::zstd dep::iberty)
