// Top-k and logsumexp of a row that is cut across all the GPUs here. They exchange only k candidates and one
// number each, over NCCL.
#include <cuda_runtime.h>
#include <nccl.h>
#include <xorlane/eigen.h>

#include <deque>
#include <numeric>

#include "any_device.h"

namespace {

using namespace xorlane;

constexpr int kVocabulary = 50257;
constexpr int kBest = 5;

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetErrorString(result));
}

/// One GPU's shard, and room for what every GPU finds.
struct Rank {
  Rank(int ordinal, int ranks, const Eigen::RowVectorXf& logits)
      : gpu({.device = ordinal}),
        first(kVocabulary * ordinal / ranks),
        width(kVocabulary * (ordinal + 1) / ranks - first),
        shard(upload(gpu, logits.segment(first, width))),
        tokens(upload(gpu, Eigen::RowVectorXi::LinSpaced(width, first, first + width - 1))),
        values(gpu, DType::f32, {1, ranks * kBest}),
        indices(gpu, DType::i32, {1, ranks * kBest}),
        totals(gpu, DType::f32, {1, ranks}) {}

  Context gpu;
  int first;
  int width;
  DeviceBuffer shard, tokens, values, indices, totals;
};

}  // namespace

int main() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    fmt::print("This example needs an NVIDIA GPU\n");
    return 77;
  }
  std::vector<ncclComm_t> links(count);
  check(ncclCommInitAll(links.data(), count, nullptr));
  const Eigen::RowVectorXf logits = 10 * Eigen::RowVectorXf::Random(kVocabulary);
  std::deque<Rank> ranks;
  for (int i = 0; i < count; ++i) ranks.emplace_back(i, count, logits);

  // Each GPU writes its own part of the buffers, with global indices, and gathers the other parts in place.
  check(ncclGroupStart());
  for (int i = 0; i < count; ++i) {
    const Rank& rank = ranks[i];
    const TensorView values(rank.values.as<float>() + i * kBest, {1, kBest});
    const TensorView indices(rank.indices.as<int>() + i * kBest, {1, kBest});
    const TensorView total(rank.totals.as<float>() + i, {1});
    topK(rank.gpu, rank.shard, values, indices, {.payload = rank.tokens});
    reduce(rank.gpu, Reduction::logSumExp, rank.shard, total);
    check(ncclAllGather(values.data(), rank.values.data(), kBest, ncclFloat, links[i], nullptr));
    check(ncclAllGather(indices.data(), rank.indices.data(), kBest, ncclInt, links[i], nullptr));
    check(ncclAllGather(total.data(), rank.totals.data(), 1, ncclFloat, links[i], nullptr));
  }
  check(ncclGroupEnd());

  std::vector<int> want(kVocabulary);
  std::iota(want.begin(), want.end(), 0);
  std::ranges::sort(want, {}, [&](int token) { return std::pair(-logits[token], token); });
  const double wantedTotal = std::log(logits.cast<double>().array().exp().sum());
  bool isRight = true;
  for (const Rank& rank : ranks) {
    const DeviceBuffer best(rank.gpu, DType::i32, {1, kBest});
    const DeviceBuffer total(rank.gpu, DType::f32, {1});
    topK(rank.gpu, rank.values, std::nullopt, best, {.payload = rank.indices});
    reduce(rank.gpu, Reduction::logSumExp, rank.totals, total);
    isRight &= download<int>(best) == Eigen::RowVectorXi::Map(want.data(), kBest) &&
               std::abs(download<float>(total)(0, 0) - wantedTotal) < 1e-4;
  }
  for (ncclComm_t link : links) check(ncclCommDestroy(link));
  fmt::print("Ran on {} GPUs\n", count);
  return report(isRight);
}
