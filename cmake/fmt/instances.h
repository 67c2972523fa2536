// Comes before every source. fmt 9 would compile its whole formatter in each that calls format_to.
#pragma once
#include <fmt/format.h>

#if FMT_VERSION < 110000
extern template void fmt::detail::vformat_to(fmt::detail::buffer<char>&, fmt::string_view, fmt::format_args,
                                             fmt::detail::locale_ref);
#endif
