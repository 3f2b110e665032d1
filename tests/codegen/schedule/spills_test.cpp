// The benchmark's kernels keep their values in registers, by the compilers' own count.
#include <elf.h>
#include <gtest/gtest.h>

#include <cstring>
#include <fstream>

#include "jit/backends/backend.h"
#include "support/devices.h"
#include "support/problems.h"
#include "support/sample.h"

namespace xorlane::test {
namespace {

std::string sectionOf(const std::string& elf, std::string_view name) {
  Elf64_Ehdr header;
  std::memcpy(&header, elf.data(), sizeof(header));
  std::vector<Elf64_Shdr> sections(header.e_shnum);
  std::memcpy(sections.data(), &elf[header.e_shoff], sections.size() * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& section : sections) {
    if (&elf[sections[header.e_shstrndx].sh_offset + section.sh_name] == name)
      return elf.substr(section.sh_offset, section.sh_size);
  }
  return {};
}

/// Whether any kernel in the binary uses memory for its variables.
bool usesStack(const std::string& binary, Vendor vendor) {
  const std::string notes = sectionOf(binary, vendor == Vendor::amd ? ".note" : ".nv.info");
  // A field of AMD's metadata, or the start of a frame size's record in a cubin: each is followed by the
  // bytes.
  const std::string_view mark =
      vendor == Vendor::amd ? ".private_segment_fixed_size" : std::string_view("\x04\x11\x08\x00", 4);
  const std::string_view zero =
      vendor == Vendor::amd ? std::string_view("\0", 1) : std::string_view("\0\0\0\0", 4);
  const std::size_t gap = mark.size() + (vendor == Vendor::amd ? 0 : 4);
  EXPECT_NE(notes.find(mark), std::string::npos);
  for (std::size_t at = notes.find(mark); at != std::string::npos; at = notes.find(mark, at + 1)) {
    if (notes.compare(at + gap, zero.size(), zero) != 0) return true;
  }
  return false;
}

/// Reads a line of a file in bench/cases, such as "topk,f32,32x1000,k=8 axis=1,its use".
Problem problemOfCase(std::string line) {
  std::array<std::string, 4> fields;
  std::istringstream columns(std::move(line));
  for (std::string& field : fields) std::getline(columns, field, ',');
  const std::map<std::string, std::string> renamed{
      {"log_softmax", "logSoftmax"}, {"topk", "topK"}, {"var", "variance"}, {"logsumexp", "logSumExp"}};
  const std::string name = renamed.contains(fields[0]) ? renamed.at(fields[0]) : fields[0];
  const DType type = fields[1] == "f32" ? DType::f32 : fields[1] == "f16" ? DType::f16 : DType::bf16;
  Dims shape;
  std::istringstream extents(fields[2]);
  for (std::string extent; std::getline(extents, extent, 'x');) shape.push_back(std::stoll(extent));
  const auto option = [&](const std::string& prefix, int otherwise) {
    const std::size_t at = fields[3].find(prefix);
    return at == std::string::npos ? otherwise : std::stoi(fields[3].substr(at + prefix.size()));
  };
  const int axis = option("axis=", static_cast<int>(shape.size()) - 1);

  const TensorView input(nullptr, type, shape);
  if (!fields[0].ends_with("softmax") && fields[0].find("cum") == std::string::npos)
    shape[axis] = option("k=", 1);
  const TensorView output(nullptr, name == "argmax" ? DType::i64 : type, shape);
  if (name != "topK") return problemOf(name, {{"input", input}, {"output", output}}, axis);
  return problemOf(
      name, {{"input", input}, {"output", output}, {"indices", TensorView(nullptr, DType::i64, shape)}},
      axis);
}

/// The cases that come nearest to spilling: rows that fill a thread's registers, under each limit of
/// registers, and a split row. sm_90 and gfx942 take every case, and the others take only these. A sampled
/// run keeps all of these for sm_90 and gfx942.
bool isTight(std::string_view line) {
  return std::ranges::any_of(
      std::array{"softmax,bf16,4096x32768,", "log_softmax,bf16,1024x151936,", "logsumexp,bf16,1024x128256,",
                 "softmax,f32,1x128256,", "topk,bf16,512x151936,"},
      [&](std::string_view start) { return line.starts_with(start); });
}

class CompilesWithoutSpills : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(For, CompilesWithoutSpills,
                         testing::Values("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120",
                                         "gfx90a", "gfx942", "gfx1100", "gfx1201"),
                         [](const auto& named) { return named.param; });

TEST_P(CompilesWithoutSpills, TheBenchmarksCases) {
  if (!openCompilerOrSkip(GetParam())) return;
  const Target target = Target::parse(GetParam());
  const auto compiler = target.vendor == Vendor::amd ? makeHiprtc(target) : makeNvrtc(target);
  const auto spills = [&](const Problem& problem, const Schedule& schedule) {
    return usesStack(compiler->compile(generate(problem, target, schedule)), target.vendor);
  };
  const bool takesAll = GetParam() == "sm_90" || GetParam() == "gfx942";
  if (GetParam() == "sm_90" || GetParam() == "sm_100" ||
      GetParam() == "gfx942") {  // A spill does show in each format.
    const LinearLayout crowded =
        identity1D(target.warpSize, "lane", "col") * identity1D(1024 / target.warpSize, "warp", "col");
    ASSERT_TRUE(spills(problemOfCase("softmax,f32,1x163840,,"), {.layout = crowded, .repeats = 160}));
  }

  if (GetParam() ==
      "sm_90") {  // This kernel spills if ptxas doubts that a warp leaves `awaitPeers` converged.
    const TensorView logits(nullptr, DType::bf16, {4096, 128256});
    EXPECT_FALSE(spills(problemOf("crossEntropy", {{"input", logits},
                                                   {"output", logits},
                                                   {"targets", TensorView(nullptr, DType::i64, {4096})},
                                                   {"losses", TensorView(nullptr, DType::f32, {4096})}}),
                        {}));
  }

  int count = 0;
  for (const std::string family : {"softmax", "reductions", "scans", "topk"}) {
    std::ifstream cases(XORLANE_TEST_DATA "/../../bench/cases/" + family + ".csv");
    std::string line;
    ASSERT_TRUE(std::getline(cases, line)) << family;
    while (std::getline(cases, line)) {
      if (!takesAll && !isTight(line)) continue;
      const bool isTaken = isSampled(count++) || (takesAll && isTight(line));
      if (!isTaken) continue;
      EXPECT_FALSE(spills(problemOfCase(line), {})) << line;
    }
  }
  EXPECT_GE(count, 5);
}

}  // namespace
}  // namespace xorlane::test
