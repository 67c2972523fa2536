// A list of kernel symbols in the form of /proc/kallsyms or System.map: "ADDRESS TYPE NAME [MODULE]".
#pragma once
#include <map>
#include <memory>

#include "base/file.h"
#include "base/tables/index.h"
#include "image/image.h"
#include "image/listed_symbols.h"

namespace sonde::image {

class KernelCore;

class Kallsyms : public std::enable_shared_from_this<Kallsyms> {
 public:
  // Fails if there are no symbols, or the kernel hid their addresses.
  static Result<std::shared_ptr<const Kallsyms>> parse(std::string_view text, const std::string& path);
  // The same for a text that comes in pieces, of which only the names are kept.
  static Result<std::shared_ptr<const Kallsyms>> parse(const std::function<Result<>(const TakePiece&)>& read,
                                                       const std::string& path);
  // Null unless `pack` has been given that index. BPF programs and trampolines are left out.
  static std::shared_ptr<const Kallsyms> unpack(std::shared_ptr<const Index> index, const std::string& path);
  void pack(const Index& index) const;

  const std::string& path() const { return path_; }
  std::optional<LinkAddress> address_of(std::string_view name) const;  // In the kernel proper.
  const Symbol* symbol_at(LinkAddress address) const;                  // In any module too.
  // True if the module, named as in "[ext4]", is listed as starting in the page at that address.
  bool has_module_at(std::string_view module, LinkAddress start) const;

  // The code of a module, or with an empty name of the kernel proper. An offset plus `shift` is a listed address.
  // It has instructions only with `core`, which must be of the boot that is listed.
  std::shared_ptr<const Image> image(std::string_view module, uint64_t shift, const BuildId& build_id,
                                     std::shared_ptr<const KernelCore> core = nullptr) const;

 private:
  explicit Kallsyms(std::string path) : path_(std::move(path)) {}
  void add_lines(std::string_view text);
  Result<> finish();
  const ListedSymbols& listed_for(std::string_view module) const;

  // The names and the entries are here, or in the index.
  std::string names_;
  std::map<std::string, std::vector<ListedSymbols::Entry>> entries_;
  std::shared_ptr<const Index> index_;
  std::string path_;
  std::map<std::string_view, ListedSymbols> by_module_;
};

}  // namespace sonde::image
