// Times the algebra on the operands of layout_operands.jsonl, and counts its allocations.
#include <benchmark/benchmark.h>
#include <xorlane/layout_text.h>

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

namespace {

using xorlane::LinearLayout;

std::int64_t allocations = 0;

template <class Operation>
void add(const std::string& name, const nlohmann::json& vector, Operation operation) {
  if (vector["op"] != name) return;
  const auto operand = [](const nlohmann::json& json) { return xorlane::parseLayout(json.dump()); };
  benchmark::RegisterBenchmark(name.c_str(),
                               [a = operand(vector["args"].front()), b = operand(vector["args"].back()),
                                operation](benchmark::State& state) {
                                 const std::int64_t before = allocations;
                                 for ([[maybe_unused]] const auto iteration : state) {
                                   auto result = operation(a, b);
                                   benchmark::DoNotOptimize(result);
                                 }
                                 const auto made = static_cast<double>(allocations - before);
                                 state.counters["allocations"] = made;
                               });
}

}  // namespace

// Out of line, or GCC pairs the inlined `free` with the built-in `new`.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a damaged input file may end it.
  using Layout = const LinearLayout&;
  std::ifstream file(XORLANE_OPERANDS);
  for (std::string line; std::getline(file, line);) {
    const auto vector = nlohmann::json::parse(line);
    add("product", vector, [](Layout a, Layout b) { return a * b; });
    add("compose", vector, [](Layout a, Layout b) { return a.compose(b); });
    add("invert", vector, [](Layout a, Layout /*b*/) { return a.invert(); });
    add("invertAndCompose", vector, [](Layout a, Layout b) { return a.invertAndCompose(b); });
    add("divideLeft", vector, xorlane::divideLeft);
    add("divideRight", vector, xorlane::divideRight);
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
