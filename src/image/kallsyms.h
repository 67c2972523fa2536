// A list of kernel symbols in the form of /proc/kallsyms or System.map: "ADDRESS TYPE NAME [MODULE]".
#pragma once
#include <map>
#include <memory>

#include "base/result.h"
#include "image/image.h"
#include "image/index/index.h"
#include "image/listed_symbols.h"

namespace sonde::image {

class KernelCore;

class Kallsyms : public std::enable_shared_from_this<Kallsyms> {
 public:
  // Fails if there are no symbols, or the kernel hid their addresses.
  static Result<std::shared_ptr<const Kallsyms>> parse(std::string text, const std::string& path);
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
  Kallsyms(std::string text, std::string path) : text_(std::move(text)), path_(std::move(path)) {}
  void read_lines();
  const ListedSymbols& listed_for(std::string_view module) const;

  // The text and the entries are here, or in the index.
  std::string text_;
  std::map<std::string_view, std::vector<ListedSymbols::Entry>> entries_;
  std::shared_ptr<const Index> index_;
  std::string path_;
  std::map<std::string_view, ListedSymbols> by_module_;
};

}  // namespace sonde::image
