#include <sys/resource.h>

#include <mixtide/io/names.hpp>

#include "scanned.hpp"

namespace mixtide::testing {
namespace {

namespace fs = std::filesystem;
using Values = std::vector<double>;

class Lists : public ::testing::Test {
 protected:
  ScratchFolder folder_;
  fs::path list_ = folder_ / "list.csv";

  Lists() {
    add("a.npy", 1);
    add("sub/b c.npy", 2);
  }
  void add(const std::string& name, double value) { write_npy(folder_ / name, {{1, 1}, {value}}); }
  io::InputSpec list(const std::string& text) {
    write_file(list_, text);
    return {{list_}};
  }
};

TEST_F(Lists, PlainListsAsPeopleSaveThem) {
  for (const std::string text :
       {"sub/b c.npy\na.npy\n", "sub/b c.npy\na.npy", "sub/b c.npy\r\na.npy\r\n", "sub/b c.npy\ra.npy\r",
        "\xef\xbb\xbfsub/b c.npy\na.npy\n", "\n  sub/b c.npy \t\n \n\ta.npy\xc2\xa0\n\n",
        "\"sub/b c.npy\"\n\"a.npy\"\n", "# the path of each file\n# path\nsub/b c.npy\n#gone.npy\na.npy\n"}) {
    SCOPED_TRACE(text);
    const auto inputs = scan(list(text));
    EXPECT_EQ(all_values(*inputs), (Values{2, 1}));
    EXPECT_EQ(keys(*inputs), (Strings{"sub/b c.npy", "a.npy"}));
    EXPECT_EQ(inputs->label(0), "");
  }
}

TEST_F(Lists, CsvListsAsPeopleSaveThem) {
  for (const std::string text : {
           "path,speaker\nsub/b c.npy,007\na.npy,Zoë\n",
           "\xef\xbb\xbfPATH,REFERENCE_ID\r\nsub/b c.npy,007\r\na.npy,Zoë",
           "sep=;\nSubject ID;Path;seconds\n007;sub/b c.npy;1,5\nZoë;a.npy;2\n",
           "path\tlabel\rsub/b c.npy\t007\ra.npy\tZoë\r",
           "path | speaker\nsub/b c.npy | 007\na.npy | Zoë\n",
           "path   speaker\n\"sub/b c.npy\"  007\na.npy  Zoë\n",
           "\"path\",speaker,note\n\"sub/b c.npy\",\"007\",\"a\n\n# \"\"b\"\", c\"\na.npy,\"Zoë\",\"\"\n",
           "The path of \"each file,,\n,,\n Path , Speaker ,\n sub/b c.npy , 007 ,,\n,,\n\na.npy,Zoë\n,,\n",
           ",label,path,speaker\n0,x,sub/b c.npy,007\n1,y,a.npy,Zoë\n",
           "# path,speaker\nsub/b c.npy,007\n# gone.npy,x\na.npy,Zoë\n",
           "path,speaker\nsub/b c.npy,007\n\xef\xbb\xbfpath,speaker\na.npy,Zoë\n",
       }) {
    SCOPED_TRACE(text);
    const auto inputs = scan(list(text));
    ASSERT_EQ(all_values(*inputs), (Values{2, 1}));
    EXPECT_EQ(inputs->label(0), "007");
    EXPECT_EQ(inputs->label(1), "Zoë");
  }
  EXPECT_EQ(all_values(*scan(list("Path\nsub/b c.npy\na.npy\n"))), (Values{2, 1}));
}

TEST_F(Lists, KeepsTheOtherCellsOnRequest) {
  write_file(folder_ / "more.csv", "age;path\n40;a.npy\n");
  io::InputSpec spec = list(",Path,Reference ID,Subject-ID\n0,sub/b c.npy,m1,\"s,1\"\n1,a.npy\n");
  spec.paths.insert(spec.paths.end(), {folder_ / "a.npy", folder_ / "more.csv"});
  EXPECT_EQ(scan(spec)->list_columns(), Strings{});
  spec.keep_columns = true;
  const auto inputs = scan(spec, {.ranks = 2});
  EXPECT_EQ(inputs->list_columns(), (Strings{"path", "reference_id", "subject_id", "age"}));
  EXPECT_EQ(inputs->label(0), "s,1");
  Strings cells;
  for (const char* column : {"reference_id", "age"}) {
    for (std::uint64_t sample = 0; sample < 4; ++sample) cells.push_back(inputs->cell(sample, column));
  }
  EXPECT_EQ(cells, (Strings{"m1", "", "", "", "", "", "", "40"}));
}

TEST_F(Lists, FindsFeaturesByTheirCheckpointNames) {
  add("k/1.npy", 3);
  add("_up_/x.wav.npy", 4);
  add("_root_/y.npy", 5);
  io::InputSpec spec = list("path,key\na.npy,k/1\n../x.wav,\n/y,\n./a,\nsub/../a.npy,\n" +
                            (folder_ / "sub/b c.npy").string() + ",\n");
  spec.by_checkpoint_name = true;
  spec.default_extension = ".npy";
  EXPECT_EQ(all_values(*scan(spec)), (Values{3, 4, 5, 1, 1, 2}));
  EXPECT_EQ(scan(spec)->key(1), "../x.wav");
  add("a.npy.npy", 6);
  list("a.npy\na\n");
  spec.by_checkpoint_name = false;
  EXPECT_EQ(all_values(*scan(spec)), (Values{1, 1}));
  spec.extension = ".npy";
  EXPECT_EQ(all_values(*scan(spec)), (Values{6, 1}));
}

TEST(Names, StayInTheirFolder) {
  for (const auto& [path, safe] : std::map<std::string, std::string>{{"a..b/Zoë c.wav", "a..b/Zoë c.wav"},
                                                                     {"/etc/x", "_root_/etc/x"},
                                                                     {"../../x", "_up_/_up_/x"},
                                                                     {"./a//b/", "a/b"},
                                                                     {"a/..", "a/_up_"},
                                                                     {"", "_"}}) {
    EXPECT_EQ(io::safe_name(path), safe);
  }
}

TEST(Names, StayTextInASpreadsheet) {
  for (const char* plain : {"", "s-01", "007", "-1.5e-3", "+4", "Zoë b/c.wav", "a=b"})
    EXPECT_EQ(io::csv_cell(plain), plain);
  for (const auto& [text, cell] : std::map<std::string, std::string>{{"=1+1", "'=1+1"},
                                                                     {"-2+3", "'-2+3"},
                                                                     {"@a", "'@a"},
                                                                     {" =a", "\"' =a\""},
                                                                     {"a;=b", "\"a;=b\""},
                                                                     {"a,\"b\"\n", "\"a,\"\"b\"\"\n\""},
                                                                     {"#1", "\"#1\""}}) {
    EXPECT_EQ(io::csv_cell(text), cell);
  }
}

TEST_F(Lists, IgnoredLinesAreReported) {
  Messages messages;
  scan(list("Title\npath\na.npy\n#b.npy\n"), {.observer = &messages});
  EXPECT_THAT(messages.text, Says({list_, "comments or titles: 2"}));
}

TEST_F(Lists, BadListsNameTheLineAndTheCause) {
  const std::vector<std::pair<std::string, Strings>> cases = {
      {"", {"empty"}},
      {"\n \n", {"empty"}},
      {"path,speaker\n", {"empty"}},
      {"a.npy\r\n\r\ngone.npy\r\n", {"gone.npy: no such file", "line 3", "--root"}},
      {"file,speaker\na.npy,x\n", {"line 1", "named path"}},
      {"sub\\b c.npy\n", {"line 1", "/ instead of \\"}},
      {"sub\n", {"line 1", "a folder"}},
      {"list.csv\n", {"line 1", "no row of numbers"}},
      {"path,speaker\na.npy,x\n,y\n", {"line 3 has no path"}},
      {"path,speaker\na.npy,Doe, J\n", {"line 2 has 3 cells"}},
      {"path,speaker\na.npy,\"x\na.npy,y\n", {"line 2", "never closed"}},
      {"path,speaker\na.npy,\"x\na.npy,\"y\"\n", {"line 2", "quotation mark"}},
      {"path,Path\na.npy,a.npy\n", {"several columns named path"}},
      {std::string("\xff\xfep\0a\0t\0h\0", 10), {"UTF-8"}},
      {std::string(3 << 20, 'x'), {"line 1 is longer"}},
  };
  for (const auto& [text, parts] : cases) {
    EXPECT_THAT(input_error(list(text)), ::testing::AllOf(Says({list_}), Says(parts))) << text.substr(0, 80);
  }
}

TEST_F(Lists, LinesAreCountedAcrossPiecesOfALongList) {
  for (const std::string start : {"", " "}) {
    std::string text = start;
    for (int i = 0; i < 70000; ++i) text += "\r\n";
    EXPECT_THAT(input_error(list(text + "gone")), Says({"line 70001"}));
  }
}

TEST_F(Lists, RootExtensionAndFormat) {
  add("features/17.flac.npy", 17);
  add("features/18.flac.npy", 18);
  add("19", 19);
  write_file(list_, "18\n17\n");
  const auto inputs = scan({{list_}, folder_ / "features", ".flac.npy"});
  EXPECT_EQ(all_values(*inputs), (Values{18, 17}));
  EXPECT_EQ(keys(*inputs), (Strings{"18", "17"}));
  write_file(list_, (folder_ / "a.npy").string());
  EXPECT_EQ(all_values(*scan({{list_}, "elsewhere"})), Values{1});
  write_file(list_, "19\n");
  EXPECT_EQ(all_values(*scan({.paths = {list_}, .format = "list"})), Values{19});
  EXPECT_THAT(input_error({.paths = {list_}, .format = "csv-list"}), Says({list_, "named path"}));
  EXPECT_EQ(all_values(*scan({{folder_ / "19", folder_ / "sub", folder_ / "a.npy"}})), (Values{19, 2, 1}));
}

TEST_F(Lists, FoldersAreWalkedInSortedOrder) {
  add("Z.NPY", 0);
  add("z.npy", 3);
  add("._a.npy", -1);
  write_file(folder_ / "README", "text");
  fs::create_directory_symlink(folder_.path(), folder_ / "sub/loop");
  Messages messages;
  EXPECT_EQ(all_values(*scan({{folder_.path()}}, {.observer = &messages})), (Values{0, 1, 2, 3}));
  EXPECT_THAT(messages.text, Says({"left out", ": 1"}));
  EXPECT_EQ(all_values(*scan({.paths = {folder_.path()}, .extension = "c.npy"})), Values{2});
  EXPECT_THAT(input_error({.paths = {folder_.path()}, .format = "hdf5"}),
              Says({folder_.path(), "no file", ".h5"}));
  fs::create_symlink("gone", folder_ / "link.npy");
  EXPECT_THAT(input_error({{folder_.path()}}), Says({"link.npy", "no such file"}));
}

TEST_F(Lists, InputsAreKnownUnderAnyName) {
  const auto inputs = scan(list("a.npy\n"));
  fs::create_hard_link(folder_ / "a.npy", folder_ / "alias");
  EXPECT_TRUE(inputs->includes(folder_ / "alias"));
  EXPECT_TRUE(inputs->includes(folder_ / "sub/../list.csv"));
  EXPECT_FALSE(inputs->includes(folder_ / "sub/b c.npy"));
  EXPECT_FALSE(inputs->includes(folder_ / "new.h5"));
}

TEST_F(Lists, ManyFilesGiveOneResultOnAnyRanksWithFewDescriptors) {
  std::string text;
  Values expected;
  const auto name = [](int i) { return std::to_string(i) + ".h5"; };
  for (int i = 0; i < 600; ++i) {
    Hdf5Storage storage;
    if (i % 2 == 0) storage.chunk = {1, 1};
    write_hdf5(folder_ / name(i), "array", {{1, 1}, {expected.emplace_back(i)}}, storage);
    text += name(i) + "\n";
  }
  const io::InputSpec spec = list(text);
  rlimit usual{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit few{64, usual.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &few), 0);
  for (const int ranks : {1, 2, 5}) EXPECT_EQ(all_values(*scan(spec, {ranks})), expected);
  ::setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(all_values(*scan({{folder_ / "a.npy"}}, {3})), Values{1});

  write_npy(folder_ / name(590), numbered({1, 2}));
  EXPECT_THAT(input_error(spec, {5}), Says({"590.h5 has 2 columns", "line 591", "/0.h5 has 1"}));
  fs::remove(folder_ / name(400));
  fs::remove(folder_ / name(200));
  for (const int ranks : {1, 2, 5}) EXPECT_THAT(input_error(spec, {ranks}), Says({"200.h5", "line 201"}));
}

}  // namespace
}  // namespace mixtide::testing
