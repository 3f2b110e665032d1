// The program of docs/writing-an-operation.md: a loss and its gradient from one read of the logits.
#include <xorlane/eigen.h>
#include <xorlane/xorlane.h>

#include <iostream>

#include "any_device.h"

namespace {

using namespace xorlane;

constexpr const char* kBody = R"(
template <class Row>
XL_FN void loss(Row& row) {
  const auto logits = row.logits / row.temperature;
  const auto [sums, chosen] = together(exponentialsOf(logits), atOf(logits, row.target));
  row.loss = sums.logSumExp() - chosen;
  row.gradient = (sums.probabilities() - (row.col == row.target)) / row.temperature;
}
)";

Operation defineLoss() {
  return Operation({
      .name = "loss",
      .operands = {{.name = "logits"},
                   {.name = "target", .per = Per::row, .types = Types::indices},
                   {.name = "loss", .per = Per::row, .written = true},
                   {.name = "gradient", .written = true, .optional = true, .inPlaceOf = {"logits"}}},
      .numbers = {{.name = "temperature", .fallback = 1, .range = Range::positive}},
      .code = kBody,
  });
}

}  // namespace

int main() {
  const Context device = anyDevice();
  const Eigen::ArrayXXf values = Eigen::ArrayXXf::Random(3, 1000) * 8;
  const Eigen::Vector3i tokens(7, 0, 999);
  const DeviceBuffer logits = upload(device, values);
  const DeviceBuffer targets = upload(device, tokens);
  const DeviceBuffer losses(device, DType::f32, {3});

  const Operation loss = defineLoss();
  loss(device, {{"logits", logits}, {"target", targets}, {"loss", losses}});
  std::cout << "losses " << download<float>(losses).transpose() << "\n";

  const Plan plan =
      loss.plan(device, {{"logits", logits}, {"target", targets}, {"loss", losses}, {"gradient", logits}});
  plan.run(
      {{"logits", logits}, {"target", targets}, {"loss", losses}, {"gradient", logits}, {"temperature", 2}});
  std::cout << plan.explain();

  const Eigen::ArrayXXd powers = (values.cast<double>() / 2).exp();
  Eigen::ArrayXXd gradient = powers.colwise() / powers.rowwise().sum();
  Eigen::Vector3d exact;
  for (int row = 0; row < 3; ++row) exact[row] = -std::log(gradient(row, tokens[row])--);
  return report(download<float>(losses).cast<double>().isApprox(exact, 1e-5) &&
                download<float>(logits).cast<double>().isApprox(gradient.matrix() / 2, 1e-5));
}
