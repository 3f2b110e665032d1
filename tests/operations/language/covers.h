// Runs a body under random layouts and each way to cover a row, and compares its outputs with f64.
#pragma once

#include "support/devices.h"
#include "support/draw.h"
#include "support/few_cases.h"
#include "support/sample.h"

namespace xorlane::test {

using Rows16 = Draw<Eigen::bfloat16>;

enum class Cover : std::uint8_t { inWarp, block, cluster, streamed, split, anyLength, chosen };
inline constexpr std::array kCovers{Cover::inWarp, Cover::block,     Cover::cluster, Cover::streamed,
                                    Cover::split,  Cover::anyLength, Cover::chosen};

inline Rows16 drawFor(const Context& device, Cover cover) {
  if (cover == Cover::chosen) return {device, {}, 40, 1, 1 << drawBetween(0, 13)};
  const Target& target = device.target();
  const bool mayCluster = target.maxCluster > 1 && cover >= Cover::cluster;
  const Tile tile(drawTileLayout({target.warpSize, 4, mayCluster ? 2 : 0}), target.warpSize);
  RC_PRE(cover != Cover::inWarp || tile.warpSteps == 0);
  RC_PRE(cover != Cover::block || tile.warpSteps > 0);
  RC_PRE(cover != Cover::cluster || tile.blockSteps > 0);

  const Schedule schedule{.layout = tile.layout,
                          .repeats = drawBetween(1, 2),
                          .slices = cover == Cover::split ? drawBetween(2, 3) : 1,
                          .fit = cover == Cover::anyLength ? Fit::anyLength : Fit::exact};
  const int pass = schedule.repeats * tile.cols();
  const int rows = 2 * tile.rows() + 1;
  if (cover == Cover::streamed || cover == Cover::split)
    return {device, schedule, rows, 2 * pass + 16, 5 * pass + 16};
  return {device, schedule, rows, 1, cover == Cover::anyLength ? 3 * pass : std::max(pass - 7, 1)};
}

/// The values that an f32 output must hold. With no tolerance, they must match exactly.
struct Wanted {
  std::string name;
  Matrix values;
  double tolerance = 0;
  double slack = 0;
};

inline void expectOutputs(const Operation& operation, const Rows16& draw, std::vector<Argument> arguments,
                          const std::vector<Wanted>& outputs) {
  std::vector<DeviceBuffer> buffers;
  std::vector<TensorView> views;
  views.reserve(outputs.size());
  for (const Wanted& output : outputs) {
    const DeviceBuffer& buffer = buffers.emplace_back(draw.put<float>(output.values.array() * 0 - 777));
    const bool isByColumn =
        std::ranges::find(operation.spec().operands, output.name, &OperandSpec::name)->per == Per::column;
    arguments.emplace_back(
        output.name, views.emplace_back(isByColumn ? TensorView(buffer.data(), DType::f32, {buffer.size()})
                                                   : TensorView(buffer)));
  }
  arguments.emplace_back("x", draw.input);
  operation(draw.device, arguments, {.axes = Axes{draw.axis}, .schedule = draw.schedule});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    RC_LOG() << "checking " << outputs[i].name << "\n";
    RC_ASSERT(
        isNear(draw.fetch<float>(buffers[i]), outputs[i].values, outputs[i].tolerance, outputs[i].slack));
  }
}

/// Adds to `spec` a first operand `x`, an output by row for each name in `byRow`, and the body.
inline Operation define(OperationSpec spec, const std::vector<std::string>& byRow, const std::string& body) {
  spec.operands.insert(spec.operands.begin(), {.name = "x"});
  for (const std::string& name : byRow)
    spec.operands.push_back({.name = name, .per = Per::row, .written = true});
  spec.code = "template <class Row>\nXL_FN void " + spec.name + "(Row& row) {" + body + "}";
  return Operation(std::move(spec));
}

class UnderCovers : public OnDevice {
 protected:
  template <class Check>
  void underEachCover(Check check) const {
    for (const Cover cover : kCovers) {
      if (cover == Cover::cluster && device().target().maxCluster == 1) continue;
      if (!isSampled(static_cast<std::size_t>(cover))) continue;
      SCOPED_TRACE(static_cast<int>(cover));
      checkFewCases([&] { check(drawFor(device(), cover)); }, (fewCases() + 7) / 8, static_cast<int>(cover));
    }
  }
};

}  // namespace xorlane::test
