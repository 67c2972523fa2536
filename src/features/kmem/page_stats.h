// The blocks that the page allocator gave out.
#pragma once
#include "features/kmem/kmem_query.h"

namespace sonde::features {

class PageStats {
 public:
  PageStats(const KmemQuery& query, profile::TracepointPass& pass, const resolve::FrameTable& frames)
      : query_(query), pass_(pass), frames_(frames) {}

  // False if the recording lacks the events.
  bool listen();
  void print(Output& out) const;

 private:
  struct Block {
    uint64_t page = 0;
    uint64_t callsite = 0;  // 0 if it is not known.
    uint32_t order = 0, migration_type = 0, flags = 0;

    bool operator==(const Block&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Block& block) {
      return Hash::combine(std::move(hash), block.page, block.callsite, block.order, block.migration_type, block.flags);
    }
  };
  struct Row {
    uint64_t figure(KmemKey key) const;
    Block block;
    uint64_t hits = 0;
  };
  struct Sum {
    uint64_t count = 0, pages = 0;
    void add(uint32_t order) {
      ++count;
      pages += uint64_t{1} << order;
    }
  };

  void allocate(const profile::TracepointHit& hit);
  void free(const profile::TracepointHit& hit);
  uint64_t find_caller(const profile::TracepointHit& hit);
  std::vector<Row> rows(bool by_page) const;
  std::string flags_text(uint32_t flags) const;
  void print_table(Output& out, const KmemTable& table, bool by_page) const;
  void print_summary(Output& out) const;

  const KmemQuery& query_;
  profile::TracepointPass& pass_;
  const resolve::FrameTable& frames_;
  std::vector<std::pair<uint64_t, std::string>> flag_names_;
  absl::flat_hash_map<uint64_t, Block> live_;  // By page.
  absl::flat_hash_map<Block, uint64_t> hits_;
  absl::flat_hash_map<resolve::FrameId, bool> is_allocator_;
  absl::flat_hash_map<uint64_t, resolve::FrameId> callers_;
  Sum allocated_, freed_, freed_unseen_, failed_;
};

}  // namespace sonde::features
