#include <gmock/gmock.h>

#include <mixtide/error.hpp>

#include "cli/display.hpp"
#include "cli/figures.hpp"
#include "cli/parser.hpp"

namespace mixtide::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <class Work>
std::string usage_error(Work work) {
  try {
    work();
  } catch (const UsageError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Values, SizesAreBinaryHoweverTheyAreSpelled) {
  for (const char* text :
       {"1536M", "1536m", "1536MB", "1536MiB", "1536Mi", "1536 mb", "1.5G", "1610612736"}) {
    EXPECT_EQ(parse_size("--memory", text), 1'610'612'736U) << text;
  }
  for (const char* text : {"", "M", "0", "-1G", "1,5G", "1.5.1G", "1X", "1GG", "2000P", "inf"}) {
    EXPECT_THAT(usage_error([&] { parse_size("--memory", text); }), HasSubstr("--memory takes")) << text;
  }
}

TEST(Values, CountsAreWholeAndWithinBounds) {
  EXPECT_EQ(parse_count("-k", "9", {1, 9}), 9U);
  for (const char* text : {"0", "10", "-1", "2.5", "3x", "", "18446744073709551617"}) {
    EXPECT_THAT(usage_error([&] { parse_count("-k", text, {1, 9}); }), HasSubstr("from 1 to 9")) << text;
  }
}

TEST(Values, NumbersAreFiniteAndNotNegative) {
  EXPECT_EQ(parse_number("--tolerance", "5e-4"), 0.0005);
  for (const char* text : {"nan", "inf", "-1", "1e999", "0,5", ""}) {
    EXPECT_THAT(usage_error([&] { parse_number("--tolerance", text); }), HasSubstr("--tolerance")) << text;
  }
}

class ParserTest : public ::testing::Test {
 protected:
  ParserTest() {
    parser.operand("MODEL", model);
    parser.operands("INPUT", inputs);
    parser.count({"components,k", "K", "How many"}, components);
    parser.path({"output,o", "FILE", "Where"}, output);
    parser.flag("json", "As JSON", json);
  }
  std::string refusal(const std::vector<std::string>& arguments) const {
    return usage_error([&] { parser.parse(arguments); });
  }

  Parser parser;
  std::filesystem::path model, output;
  std::vector<std::filesystem::path> inputs;
  std::size_t components = 7;
  bool json = false;
};

TEST_F(ParserTest, TakesOptionsAndOperandsInAnyOrder) {
  ASSERT_TRUE(parser.parse({"-k8", "m.h5", "--json", "a.h5", "--output=o.h5", "--", "-b.h5"}));
  EXPECT_EQ(components, 8U);
  EXPECT_EQ(model, "m.h5");
  EXPECT_EQ(output, "o.h5");
  EXPECT_THAT(inputs, ElementsAre("a.h5", "-b.h5"));
  EXPECT_TRUE(json);
}

TEST_F(ParserTest, NamesEachMistake) {
  EXPECT_THAT(refusal({"m"}), HasSubstr("INPUT is missing"));
  EXPECT_THAT(refusal({"m", "a", "--compnents", "3"}), HasSubstr("Did you mean --components?"));
  EXPECT_THAT(refusal({"m", "a", "-k", "3", "--components", "4"}), HasSubstr("more than once"));
  EXPECT_THAT(refusal({"m", "a", "-o", "--json"}), HasSubstr("--output"));
  EXPECT_THAT(refusal({"m", "a", "-o", ""}), HasSubstr("--output"));
}

TEST_F(ParserTest, HelpShowsDefaultsAndSetsNothing) {
  EXPECT_FALSE(parser.parse({"-k", "3", "--help"}));
  EXPECT_EQ(components, 7U);
  EXPECT_THAT(parser.help(), HasSubstr("(default: 7)"));
}

struct Shown {
  explicit Shown(std::size_t width)
      : display({[this](std::string_view more) { text += more; }, [width] { return width; }}) {}
  std::string text;
  Display display;
};

TEST(Display, ABarHasTheRateAndTheTimeLeftInAllPasses) {
  Shown shown(100);
  shown.display.progress({"EM 3/5", "rows", 2'500'000, 10'000'000, 10, 2});
  EXPECT_EQ(shown.text, "\rEM 3/5 [=====               ] 25%, 250.0k rows/s, up to 1:50 left\x1b[K");
  shown.text.clear();
  shown.display.message(Severity::note, "done");
  EXPECT_EQ(shown.text, "\r\x1b[Kdone\n");
}

TEST(Display, ABarNeverReachesTheLastColumn) {
  for (std::size_t width = 1; width < 90; ++width) {
    Shown shown(width);
    shown.display.progress({"k-means 10/25", "rows", 1, 3, 4000, 15});
    EXPECT_LT(shown.text.size() - std::string_view("\r\x1b[K").size(), width);
  }
}

TEST(Display, ALogGetsAPlainLineOnlyAfterALongSilence) {
  Shown shown(0);
  for (std::uint64_t second = 1; second < 40; ++second) {
    shown.display.progress({"scan", "files", second * 10, 400, static_cast<double>(second)});
  }
  EXPECT_EQ(shown.text, "scan: 37%, 10 files/s, 0:25 left\nscan: 75%, 10 files/s, 0:10 left\n");
}

TEST(Display, QuietKeepsOnlyWarnings) {
  Shown shown(80);
  shown.display.show_from(Severity::warning);
  shown.display.progress({"scan", "files", 1, 2, 100});
  shown.display.message(Severity::note, "note");
  shown.display.message(Severity::warning, "careful");
  EXPECT_EQ(shown.text, "mixtide: warning: careful\n");
}

TEST(Figures, JsonKeepsEveryBitAndSurvivesAnyFileName) {
  Figures figures;
  figures.add("score", 0.1 + 0.2);
  figures.add("file", std::string("a\"\xff"));
  figures.add("peak_memory_bytes", Figures::Bytes{3 << 20});
  figures.add_detail("list", std::vector<double>{1.5});
  EXPECT_EQ(figures.json(),
            "{\"score\":0.30000000000000004,\"file\":\"a\\\"\xef\xbf\xbd\",\"peak_memory_bytes\":3145728,"
            "\"list\":[1.5]}\n");
  EXPECT_EQ(figures.text(), "score        0.3\nfile         a\"\xff\npeak memory  3.0 MiB\n");
}

}  // namespace
}  // namespace mixtide::cli
