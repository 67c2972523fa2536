sonde_folder(sonde_base dep::elfutils dep::deflate dep::lzma dep::zstd dep::iberty)
# In a unity batch g++ takes each source for a header, and so objects to its file-local types.
target_compile_options(sonde_image PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
