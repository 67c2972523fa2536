// `kmem`: who allocates the kernel's memory, and how much of it is wasted.
#include <fmt/format.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "cli/choice.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "command/tracepoint_record_command.h"
#include "features/kmem/page_stats.h"
#include "features/kmem/slab_stats.h"

namespace sonde::features {
namespace {

struct KmemAllocators {
  cli::OptionTable table() {
    return {{0, "slab", cli::without_value([this] { slab = true, last_is_page = false; }),
             "The slab allocator (the default)"},
            {0, "page", cli::without_value([this] { page = last_is_page = true; }), "The page allocator"}};
  }
  cli::OptionTable config_keys() {
    return {{0, "kmem.default", cli::choice<bool>(&last_is_page, {{"slab", false}, {"page", true}}), "slab or page"}};
  }
  void settle() {
    if (!slab && !page) (last_is_page ? page : slab) = true;
  }

  bool slab = false, page = false, last_is_page = false;
};

class KmemRecord : public command::TracepointRecordCommand {
 public:
  cli::OptionTable options() override {
    return cli::overriding(
        allocators_.table() + cli::OptionTable{{'g', "", &with_stacks_, "Record stacks, as --page does"}},
        command::RecordCommand::options());
  }
  cli::OptionTable config_keys() override { return command::RecordCommand::config_keys() + allocators_.config_keys(); }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    allocators_.settle();
    std::vector<std::string> names;
    if (allocators_.slab) {
      names = {"kmem:kmalloc",          "kmem:kmalloc_node",          "kmem:kfree",
               "kmem:kmem_cache_alloc", "kmem:kmem_cache_alloc_node", "kmem:kmem_cache_free"};
    }
    if (allocators_.page) names.insert(names.end(), {"kmem:mm_page_alloc", "kmem:mm_page_free"});
    return record(names, with_stacks_ || allocators_.page, command, context);
  }

 private:
  KmemAllocators allocators_;
  bool with_stacks_ = false;
};

class KmemStat : public Command {
 public:
  cli::OptionTable options() override {
    const auto show = [this](KmemTable KmemQuery::* table) {
      return cli::without_value([this, table] {
        last_table_ = table;
        (slab_.*table).is_shown = (page_.*table).is_shown = true;
      });
    };
    const auto set_rows = [this](std::string_view text) -> Result<> {
      const auto rows = parse_unsigned(text);
      if (!rows) return cli::bad_value("it is not a number");
      (slab_.*last_table_).max_rows = (page_.*last_table_).max_rows = *rows;
      return {};
    };
    return input_.table() + allocators_.table() +
           cli::OptionTable{
               {0, "caller", show(&KmemQuery::by_caller), "Show a row for each place that allocates"},
               {0, "alloc", show(&KmemQuery::by_address), "Show a row for each address"},
               {'s', "sort=KEYS", cli::with_value([this](std::string_view text) { return set_order(text); }),
                "Sort the table named last by callsite, bytes or hit; slabs also by ptr, pingpong or frag, and pages "
                "by page, order, migtype or gfp"},
               {'l', "line=N", cli::with_value(set_rows), "Show only N rows of the table named last"},
               {0, "raw-ip", &slab_.shows_raw_addresses, "Show addresses in place of functions"},
               {0, "live", &page_.only_live, "Show only the pages that were not freed"},
               {0, "time=START,STOP", &filter_.times, "Only this span, in seconds"}};
  }
  cli::OptionTable config_keys() override { return allocators_.config_keys(); }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    allocators_.settle();
    if (page_.only_live && !allocators_.page) return fail_usage("--live needs --page");
    page_.shows_raw_addresses = slab_.shows_raw_addresses;
    input_.recording.names_kernel = slab_.by_caller.is_shown;
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    profile::TracepointPass pass(*recording, context.notes);
    SlabStats slabs;
    PageStats pages(page_, pass, recording->frames());
    const std::string what = "cannot find the kernel's allocations in " + printable(recording->metadata().path);
    if (allocators_.slab && !slabs.listen(pass, recording->metadata().features))
      return fail(what, "it has no events of the slab allocator", "record with 'sonde kmem record', or add --page");
    if (allocators_.page && !pages.listen())
      return fail(what, "it has no events of the page allocator", "record with 'sonde kmem record --page'");
    SONDE_TRY(pass.run(filter_));
    context.page();
    if (allocators_.slab) slabs.print(context.out, slab_, pass);
    if (allocators_.page) pages.print(context.out);
    if (context.out.flush()) command::note_gaps(*recording, context.notes);
    return {};
  }

 private:
  Result<> set_order(std::string_view text) {
    using enum KmemKey;
    const bool is_page = allocators_.last_is_page;
    std::vector<std::pair<std::string, KmemKey>> keys = {{"callsite", callsite}, {"bytes", bytes}, {"hit", hit}};
    if (is_page) keys.insert(keys.end(), {{"page", address}, {"order", order}, {"migtype", migtype}, {"gfp", gfp}});
    if (!is_page) keys.insert(keys.end(), {{"ptr", address}, {"pingpong", pingpong}, {"frag", frag}});
    std::vector<KmemKey>& chosen = ((is_page ? page_ : slab_).*last_table_).order;
    for (const std::string_view word : split_list(text))
      SONDE_TRY(cli::choice<KmemKey>(&chosen.emplace_back(), keys).apply(word));
    return {};
  }

  command::InputOptions input_;
  resolve::FilterOptions filter_;
  KmemAllocators allocators_;
  KmemQuery slab_, page_;
  KmemTable KmemQuery::* last_table_ = &KmemQuery::by_address;
};

}  // namespace

extern const CommandInfo kmem_record_command{"kmem record", "[--] [COMMAND...]", "Record the kernel's allocations",
                                             make_command<KmemRecord>, cli::Operands::end_the_options};
extern const CommandInfo kmem_stat_command{"kmem stat", "", "Show who allocated the kernel's memory, and the waste",
                                           make_command<KmemStat>};

}  // namespace sonde::features
