#include "codegen/schedule/footprint.h"

#include <algorithm>
#include <cmath>

namespace xorlane {
namespace {

double offsetOf(const AxisList& axes, int operand, std::int64_t index) {
  double offset = 0;
  for (std::size_t i = axes.size(); i-- > 0;) {
    const std::int64_t extent = std::max<std::int64_t>(axes[i].extent, 1);
    offset +=
        static_cast<double>(i > 0 ? index % extent : index) * static_cast<double>(axes[i].strides[operand]);
    index /= extent;
  }
  return std::abs(offset);
}

}  // namespace

double distanceTo(const Problem& problem, int operand, std::int64_t row, std::int64_t col) {
  if ((problem.per(Per::group) & only(operand)) != 0) col /= problem.groupSize();
  if ((problem.packed() & only(operand)) != 0) col /= 2;
  return (offsetOf(problem.rows, operand, row) + offsetOf(problem.cols, operand, col)) *
         sizeOf(problem.type(operand));
}

Footprint::Footprint(std::span<double> distances, double bytes, double granule)
    : runBytes(bytes), granule_(granule) {
  std::ranges::sort(distances);
  for (const double distance : distances) {
    if (runs == 1 && distance - runBytes < granule) {
      runBytes += distance;
    } else {
      runs *= 2;
    }
  }
}

double Footprint::granules(double alignment) const {
  return runs * std::max((runBytes + granule_ - std::min(alignment, granule_)) / granule_,
                         std::ceil(runBytes / granule_));
}

}  // namespace xorlane
