// Integer helpers for sizes and bit fields.
#pragma once

#include <bit>
#include <cstdint>

namespace xorlane {

/// A vector of 64 bits. The layout algebra adds two vectors with xor.
using Word = std::uint64_t;

// These shifts give 0 for a count of 64, where a plain shift is undefined. A bit field may fill the whole
// word, or be empty and start at bit 64.
constexpr Word shiftUp(Word value, int bits) { return bits < 64 ? value << bits : 0; }
constexpr Word shiftDown(Word value, int bits) { return bits < 64 ? value >> bits : 0; }
constexpr Word bit(int position) { return shiftUp(1, position); }
constexpr Word lowMask(int bits) { return bit(bits) - 1; }

constexpr int bitWidth(Word value) { return 64 - std::countl_zero(value); }
constexpr std::int64_t ceilDiv(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t roundUp(std::int64_t a, std::int64_t b) { return ceilDiv(a, b) * b; }
constexpr int ceilLog2(std::int64_t n) { return n <= 1 ? 0 : bitWidth(static_cast<Word>(n - 1)); }
constexpr std::int64_t ceilPow2(std::int64_t n) { return std::int64_t{1} << ceilLog2(n); }
constexpr std::int64_t floorPow2(std::int64_t n) { return n <= 1 ? 1 : ceilPow2(n + 1) / 2; }

}  // namespace xorlane
