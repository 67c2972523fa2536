#include "image/demangle.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace sonde::image {
namespace {

TEST(Demangle, SpellsNamesAsPerfDoes) {
  const std::pair<const char*, const char*> cases[] = {
      {"_ZN3foo3barEi.cold", "foo::bar(int) [clone .cold]"},
      {"_ZNSo3putEc", "std::ostream::put(char)"},
      {"_Z3maxIiET_S0_S0_", "int max<int>(int, int)"},
      {"_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()(int) const"},
      {"_Znwm@plt", "operator new(unsigned long)@plt"},
      {"_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE.llvm.1234", "core::ptr::drop_in_place<u8>"},
      {"_ZN4core3fmt5write17h0123456789abcdefE.cold", "core::fmt::write.cold"},
      {"_RINvCs1234_7mycrate3fooKj8_EB2_", "mycrate::foo::<8>"},
  };
  for (const auto& [mangled, plain] : cases) EXPECT_EQ(demangle(mangled), plain);
}

TEST(Demangle, KnowsTheOtherLanguages) {
  const std::pair<const char*, const char*> cases[] = {
      {"_D4shop5Shelf4fillMFiZv", "shop.Shelf.fill(int)"},
      {"_Dmain", "D main"},
      {"camlStdlib__List__map_482", "Stdlib.List.map_482"},
      {"camlLedger.tally_up_270", "Ledger.tally_up_270"},
      {"camlLedger$add_270", "Ledger.add_270"},
      {"camlLwt__$3e$3e$3d_12", "Lwt.>>=_12"},
      {"__heat_MOD_relax", "heat::relax"},
      {"_QMheatPrelax", "heat::relax"},
      {"_i_Shelf__put_at_", "-[Shelf put:at:]"},
      {"_c_Shelf_Extras_empty", "+[Shelf(Extras) empty]"},
      {"P$SHOP_$$_FILL$LONGINT$REAL$$BOOLEAN", "SHOP.FILL(LONGINT, REAL)"},
      {"CLASSES$_$TLIST_$__$$_CLEAR", "CLASSES.TLIST.CLEAR"},
  };
  for (const auto& [mangled, plain] : cases) EXPECT_EQ(demangle(mangled), plain);
}

TEST(Demangle, TakesAdaAndHaskellOnlyFromFilesWithTheirRuntimes) {
  AmbiguousLanguages languages;
  for (const char* name : {"shop__shelf__fill__2", "base_GHCziBase_zpzp_info"})
    EXPECT_EQ(demangle(name, true, languages), name);
  languages.note_symbol("__gnat_malloc");
  languages.note_symbol("stg_ap_p_info");
  EXPECT_EQ(demangle("shop__shelf__fill__2", true, languages), "shop.shelf.fill");
  EXPECT_EQ(demangle("base_GHCziBase_zpzp_info", true, languages), "GHC.Base.++");
  EXPECT_EQ(demangle("Main_zdwcount_info", true, languages), "Main.$wcount");
  std::string attributes;
  for (int i = 0; i < 400; ++i) attributes += "aSO__";
  EXPECT_THAT(demangle(attributes + "a", true, languages), ::testing::EndsWith("aSO.a"));
  EXPECT_EQ(demangle("_D2a)Z", false), "a)");
  EXPECT_EQ(demangle("stg_PAP_info", true, languages), "stg_PAP_info");
}

TEST(Demangle, CanLeaveOutParameters) { EXPECT_EQ(demangle("_ZN3foo3barEi", false), "foo::bar"); }

TEST(Demangle, LeavesOtherNamesAlone) {
  // "d" is also the mangling of the type double.
  for (const char* name : {"", "d", "main", "_Z", "_R", "_ZN3foo", "memcpy@@GLIBC_2.14", "JS:*spin a.js:1",
                           "caml_alloc", "_DYNAMIC", "bpf_object__open", "__libc_start_main"}) {
    EXPECT_EQ(demangle(name), name);
  }
}

TEST(Demangle, TakesLongNames) {
  const std::string word(3000, 'x');
  EXPECT_EQ(demangle("_Z3000" + word + "v"), word + "()");
}

TEST(Demangle, GivesUpOnNamesThatNestOrExpandWithoutEnd) {
  const std::string nested = "_Z1f" + std::string(8000, 'P') + "i";
  EXPECT_EQ(demangle(nested), nested);

  // Each parameter is a pair of the one before.
  std::string doubling = "_Z1f1pIiiE";
  for (const char earlier : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")) {
    doubling += fmt::format("S_IS{0}_S{0}_E", earlier);
  }
  EXPECT_EQ(demangle(doubling), doubling);
}

}  // namespace
}  // namespace sonde::image
