#include <mixtide/io/protocol.hpp>

#include "scanned.hpp"

namespace mixtide::testing {
namespace {

class Protocols : public ::testing::Test {
 protected:
  ScratchFolder folder_;

  std::filesystem::path make(const Strings& files) {
    const std::filesystem::path top = folder_ / std::to_string(++made_);
    for (const std::string& file : files) write_file(top / file, "");
    return top;
  }
  Strings found(const Strings& files) {
    const std::filesystem::path top = make(files);
    const io::Protocol protocol = io::find_protocol(top);
    const auto name = [&](const std::filesystem::path& path) {
      return path.lexically_relative(top).string();
    };
    Strings names{name(protocol.train), name(protocol.z_cohort), name(protocol.t_cohort)};
    for (const auto& group : protocol.groups)
      names.insert(names.end(), {group.name, name(group.enroll), name(group.probe), name(group.trials)});
    return names;
  }
  Strings trials(const std::string& text) {
    write_file(folder_ / "trials", text);
    Strings names;
    io::read_trials(folder_ / "trials", [&](std::string_view model, std::string_view probe, std::uint64_t) {
      names.insert(names.end(), {std::string(model), std::string(probe)});
    });
    return names;
  }

 private:
  int made_ = 0;
};

TEST_F(Protocols, EachLayoutIsFoundInAnyLetterCase) {
  for (const Strings& expected : std::vector<Strings>{
           {"Train/for_background_model.csv", "Train/for_znorm.csv", "", "dev", "dev/for_enrolling.csv",
            "dev/For_Probing.CSV", "dev/for_matching.csv", "eval", "EVAL/for_enrolling.csv",
            "EVAL/for_probing.csv", ""},
           {"norm/train_world.csv", "", "norm/for_tnorm.csv", "dev", "dev/for_models.csv",
            "dev/for_probes.csv", ""},
           {"TRAIN.CSV", "znorm.csv", "tnorm.csv", "dev", "Enroll.csv", "probe.csv", "trials.csv"}}) {
    Strings files = expected;
    std::erase_if(files, [](const std::string& name) { return name.size() <= 4; });
    EXPECT_EQ(found(files), expected);
  }
}

TEST_F(Protocols, OtherFoldersGetTheRemedy) {
  for (const auto& [files, parts] : std::vector<std::pair<Strings, Strings>>{
           {{"a.wav"}, {"no lists", "train.csv", "dev/for_enrolling.csv"}},
           {{"train.csv", "enroll.csv"}, {"probe.csv is missing"}},
           {{"train.csv", "dev/for_models.csv", "dev/for_probes.csv"}, {"norm/train_world.csv is missing"}},
           {{"norm/train_world.csv", "dev/for_models.csv", "dev/for_probes.csv", "eval/for_models.csv"},
            {"eval/for_probes.csv is missing"}},
           {{"norm/train_world.csv", "dev/for_models.csv", "dev/for_probes.csv", "train.csv", "enroll.csv",
             "probe.csv"},
            {"two protocols"}},
           {{"Train.csv", "TRAIN.csv"}, {"letter case"}},
           {{"male/dev/for_probing.csv", "female/train.csv", "x/y"}, {"(female, male)", "/female"}},
           {{"for_enrolling.csv"}, {"folder above"}},
           {{"norm/train_world.lst"}, {".lst", "path,subject_id"}}}) {
    const std::filesystem::path top = make(files);
    const std::string error = error_of([&] { io::find_protocol(top); });
    EXPECT_THAT(error, Says(parts));
    EXPECT_THAT(error, Says({top}));
  }
  EXPECT_THAT(error_of([&] { io::find_protocol(make({"p.tar.gz"}) / "p.tar.gz"); }), Says({"tar xf"}));
  EXPECT_THAT(error_of([&] { io::find_protocol(folder_ / "none"); }), Says({"none", "No such file"}));
}

TEST_F(Protocols, TrialsAsPeopleSaveThem) {
  for (const std::string text :
       {"enroll_template_id,probe_template_id\n007,a b\nZoë,1\n",
        "\xef\xbb\xbfTrials by model and probe;;\r\n;;\r\nTest ID;Model;note\r\na b;007;x\r\n\r\n1;Zoë\r\n",
        "modelid\tsegmentid\tside\r007\ta b\ta\rZoë\t1\ta\r",
        "# model probe\n007 \"a b\"\nmodel probe\nZoë 1", "007 \"a b\" target\n\n  Zoë \t 1\tNonTarget \n",
        "007\ta b\nZoë\t1\n", "# My trials,,\n007, a b ,\n# gone,x\nZoë,1,target\n",
        "1 007 \"a b\"\n0 Zoë 1\n1 007 \"a b\"\n"}) {
    Strings names = trials(text);
    if (text.starts_with("1 ")) names.resize(4);
    EXPECT_EQ(names, (Strings{"007", "a b", "Zoë", "1"})) << text;
  }
}

TEST_F(Protocols, BadTrialsNameTheLineAndTheCause) {
  for (const auto& [text, part] : std::vector<std::pair<std::string, std::string>>{
           {"", "no trials"},
           {"model,probe\n", "no trials"},
           {"a\nb\n", "line 1 has no probe"},
           {"model,probe\nm,p\n,q\n", "line 3 has no model"},
           {"m p\nn\n", "line 2 has no probe"},
           {"m p target\nm q 0.25\n", "line 2 has '0.25'"},
           {"m p\nm p target x\n", "line 2 has 4 cells"},
           {"model,model,probe\nm,n,p\n", "several columns named model"}}) {
    const std::string& contents = text;
    EXPECT_THAT(error_of([&] { trials(contents); }), Says({folder_ / "trials", part}));
  }
}

}  // namespace
}  // namespace mixtide::testing
