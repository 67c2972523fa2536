// What an archive holds. Unpacked by hand, its root folder serves as --symfs, for perf too.
//
//   sonde-archive                    "sonde archive 1"
//   perf.data                        the recording; one made by --threads has perf.data.0 and so on beside it
//   kallsyms or vmlinux              the kernel's symbols, if the recording cannot ask for them by build id
//   root/.debug/.build-id/xx/REST/   the parts of each file that has a build id, as in the build-id cache
//   root/PATH                        any other file
#pragma once
#include <string_view>

#include "base/archives/bundle.h"

namespace sonde::perfdata {

namespace archived {
constexpr std::string_view mark = "sonde-archive";
constexpr std::string_view mark_text = "sonde archive 1";
constexpr std::string_view recording = "perf.data";
constexpr std::string_view kallsyms = "kallsyms";
constexpr std::string_view vmlinux = "vmlinux";
constexpr std::string_view root = "root";
constexpr std::string_view cache = "root/.debug";
}  // namespace archived

// Refuses an archive of a later version. In one that perf made, moves each cached file to where ours has it.
Result<> normalize_archive(Bundle& bundle, const std::string& name, Notes& notes);

// The name of the recording among the files, which may also be those of a tar archive that someone made by hand.
Result<std::string> find_archived_recording(const Bundle& bundle, const std::string& name);

}  // namespace sonde::perfdata
