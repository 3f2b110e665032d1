#include "layout/algebra/span.h"

namespace xorlane {

Vectors joined(std::span<const Word> first, std::span<const Word> second) {
  Vectors all = toVectors(first);
  all.insert(all.end(), second.begin(), second.end());
  return all;
}

Word combination(std::span<const Word> vectors, Word selection) {
  Word sum = 0;
  for (; selection != 0; selection &= selection - 1) sum ^= vectors[std::countr_zero(selection)];
  return sum;
}

Vectors extension(std::span<const Word> base, std::span<const Word> candidates) {
  Subspace span(base);
  Vectors added;
  for (const Word candidate : candidates) {
    if (span.insert(candidate)) added.push_back(candidate);
  }
  return added;
}

Vectors basisOfSize(int size, std::span<const Word> first, std::span<const Word> pool) {
  Vectors basis = extension({}, joined(first, pool));
  if (std::ssize(basis) > size) basis.resize(size);
  return basis;
}

Vectors kernelOf(std::span<const Word> bases) {
  Vectors kernel;
  Subspace earlier;
  int position = 0;
  for (const Word basis : bases) {
    const Word input = bit(position++);
    if (const auto twin = earlier.solve(basis)) {
      kernel.push_back(input ^ *twin);
    } else {
      earlier.insert(basis, input);
    }
  }
  return kernel;
}

Vectors commonComplement(std::span<const Word> u, std::span<const Word> w, std::span<const Word> whole) {
  Vectors complement = extension(joined(u, w), whole);
  const Vectors onlyU = extension(w, u);
  const Vectors onlyW = extension(u, w);
  for (std::size_t i = 0; i < onlyU.size(); ++i) complement.push_back(onlyU[i] ^ onlyW.at(i));
  return complement;
}

}  // namespace xorlane
