// A row's logit bias: a short list of tokens, each with a value that is added to its logit.
//
// Every read of the row applies the bias again, so a chunk must find its own items quickly, and most chunks
// have none. The block therefore hashes the list by chunk, into linked lists in shared memory, while the
// row's first loads are in flight. With chunks of 128 tokens, the tokens [5, 300, -1, 7] give
//
//     bucket 0: item 3 (token 7) -> item 0 (token 5)       bucket 1: empty       bucket 2: item 1 (token 300)
//
// A chunk with no item costs one load from shared memory. The order within a bucket depends on timing, which
// could change how a token's values round if it is listed twice. So the token's first item gets the sum of
// them all, in the caller's order, and its other items get 0.
#pragma once

#include "chunk.cuh"

namespace xl::sampling {

/// Lies in shared memory.
template <class Spec>
class TokenBias {
  using Tokens = typename Spec::BiasTokens;
  static constexpr u32 kThreads = Spec::Tile::kThreads, kChunk = Spec::ChunkTile::kCols;
  static constexpr u32 kBuckets = 1024, kNone = 0xffff, kNoToken = ~0U;

 public:
  /// Takes the row's list, without the tokens that are outside the row. All of the block's threads call this.
  /// `meanwhile()` runs while each thread's first item loads.
  template <class Meanwhile>
  XL_FN void load(const RowPlace<Spec>& place, u32 length, Meanwhile meanwhile) {
    const u32 count = place.inTables.exists ? static_cast<u32>(Tokens::width(place.arguments)) : 0;
    const auto tokenAt = [&](u32 i) { return loadVector<1>(i < count, place.template addressIn<Tokens>(i)); };
    const auto rawValueAt = [&](u32 i) {
      return loadVector<1>(i < count, place.template addressIn<typename Spec::BiasValues>(i));
    };
    const auto valueAt = [&](u32 i) { return static_cast<f32>(rawValueAt(i)[0]); };
    const auto firstToken = tokenAt(threadInBlock());
    const auto firstValue = rawValueAt(threadInBlock());
    XL_NO_UNROLL
    for (u32 bucket = threadInBlock(); bucket < kBuckets; bucket += kThreads) heads_[bucket] = kNone;
    meanwhile();
    syncBlock();
    forEachItem(count, [&](u32 i) {
      const i64 token = i < kThreads ? firstToken[0] : tokenAt(i)[0];
      const bool isToken = token >= 0 && token < length;
      items_[i] = {isToken ? static_cast<u32>(token) : kNoToken,
                   i < kThreads ? static_cast<f32>(firstValue[0]) : valueAt(i)};
      if (isToken) next_[i] = static_cast<u16>(swapInto(heads_[token / kChunk % kBuckets], i));
    });
    forEachItem(count, [&](u32 i) { mergeRepeats(i, valueAt); });
  }

  /// Returns one token's logit with its bias.
  XL_FN f32 addedTo(f32 logit, u32 token) const {
    forEachIn(token / kChunk, [&](u32 i) {
      if (items_[i].token == token) logit = biased(logit, items_[i].value);
    });
    return logit;
  }

  /// Adds the bias to a thread's logits of a chunk.
  template <class Chunks>
  XL_FN void addTo(Values<Chunks>& logits, const RowPlace<Spec>& place, u32 chunk) const {
    forEachIn(chunk, [&](u32 i) {
      const Item item = items_[i];
      place.change(logits, chunk, item.token, [&](f32 logit) { return biased(logit, item.value); });
    });
  }

 private:
  struct alignas(8) Item {
    u32 token;
    f32 value;
  };

  /// A value of -inf bans a token as a mask does, even if its logit is +inf or NaN.
  XL_FN static f32 biased(f32 logit, f32 value) { return value == lowest<f32>() ? value : logit + value; }

  /// Shares the items among the block's threads, which stay in step, and ends with a barrier.
  template <class Visit>
  XL_FN static void forEachItem(u32 count, Visit visit) {
    XL_NO_UNROLL
    for (u32 first = 0; first < count; first += kThreads) {
      if (first + threadInBlock() < count) visit(first + threadInBlock());
    }
    syncBlock();
  }

  /// Visits the items of a chunk, and those of any other chunk in its bucket.
  template <class Visit>
  XL_FN void forEachIn(u32 chunk, Visit visit) const {
    XL_NO_UNROLL
    for (u32 i = heads_[chunk % kBuckets]; i != kNone; i = next_[i]) visit(i);
  }

  template <class ValueAt>
  XL_FN void mergeRepeats(u32 own, ValueAt valueAt) {
    const u32 token = items_[own].token;
    if (token == kNoToken) return;
    u32 first = own, last = own;
    forEachIn(token / kChunk, [&](u32 i) {
      if (items_[i].token != token) return;
      first = lesser(first, i);
      last = greater(last, i);
    });
    if (first == last) return;
    f32 sum = 0;
    XL_NO_UNROLL
    for (u32 i = first; own == first && i <= last; ++i) {
      if (items_[i].token == token && sum != lowest<f32>()) sum = biased(sum, valueAt(i));
    }
    items_[own].value = sum;
  }

  Item items_[Spec::kMostBiased];
  u32 heads_[kBuckets];
  u16 next_[Spec::kMostBiased];
};

}  // namespace xl::sampling
