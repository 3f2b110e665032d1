#include "jit/runtime.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/schedule/any_length.h"
#include "jit/system.h"
#include "layout/analysis/machines.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// A model has a few fixed lengths, or values of k, between one power of two and the next. If there are more
/// than this, the length is taken to be changing from call to call.
constexpr std::size_t kExactPerBound = 4;
constexpr std::size_t kMaxFallbacks = 1 << 16;

/// Whether the call may move to an any-length kernel. It may not if the caller's schedule suits one length,
/// or if it is batch invariant, since its bits must not depend on earlier calls. Nor may a call that pins its
/// columns: its any-length kernel cannot peel off edge elements, and so has only narrow accesses. The
/// sampler's exact kernels take any row stride already, and a vocabulary does not change.
bool adapts(const Problem& problem, const Schedule& schedule) {
  return schedule.fit == Fit::adaptive && !problem.isAnyLength && !problem.batchInvariant &&
         !problem.pinsColumns() && !problem.samples() && !schedule.layout && schedule.repeats == 0 &&
         schedule.slices == 0 && schedule.chunk == 0 && supportsAnyLength(problem);
}

std::unique_ptr<const Bundle> bundleFor(const Target& target, const Device* device,
                                        const ContextOptions& options) {
  if (!options.bundle) return nullptr;
  if (options.tuning && !options.tuning->empty())
    fail("a bundle has the schedules that it was written with, and takes no tuning table");
  auto bundle = std::make_unique<const Bundle>(Bundle::read(*options.bundle));
  bundle->checkFits(target, device);
  return bundle;
}

/// Whether `name` has the form of "sm_90a" or "gfx942". The GPU may be one that this release does not know.
bool isArchitectureName(std::string_view name) {
  const auto digitsFollow = [&](std::string_view start) {
    return name.starts_with(start) && name.find_first_of("0123456789") == start.size();
  };
  return (digitsFollow("sm_") || digitsFollow("gfx")) && name.find(' ') == std::string_view::npos;
}

std::vector<TunedSchedule> tunedFor(const Target& target, const ContextOptions& options) {
  const std::filesystem::path file = options.tuning.value_or(environment("XORLANE_TUNING").value_or(""));
  if (file.empty()) return {};
  TuningTable table = TuningTable::read(file);
  // The variable applies to all Contexts of a process, so a Context for another architecture ignores its
  // table.
  if (!options.tuning && isArchitectureName(table.target) &&
      !haveSameArchitecture({.name = table.target}, target))
    return {};
  table.checkFits(target, file);
  for (const std::string& message : table.suspectEntries(file)) warningsOf(options)(message);
  return std::move(table.schedules);
}

}  // namespace

Runtime::Runtime(const Target& target, std::unique_ptr<Device> device, OpenCompiler openCompiler,
                 const ContextOptions& options)
    : device_(std::move(device)),
      bundle_(bundleFor(target, device_.get(), options)),
      target_(bundle_ ? bundle_->origin().target : target),
      tuned_(bundle_ ? bundle_->origin().schedules : tunedFor(target, options)),
      warn_(warningsOf(options)),
      maxKernels_(options.maxKernels),
      cache_(device_.get(), std::move(openCompiler), bundle_.get(), options) {
  if (std::min({target_.multiprocessors, target_.sharedBytes, target_.maxCluster}) < 1 ||
      (target_.warpSize != 32 && target_.warpSize != 64)) {
    fail("a Target needs warps of 32 or 64, and multiprocessors, sharedBytes and maxCluster of 1 or more");
  }
  const Machine& machine = target_.machine;
  for (const double number :
       {machine.gigabytesPerSecond, machine.gigahertz, 1.0 * machine.instructionsPerCycle,
        1.0 * machine.threads, machine.launchMicroseconds, machine.memoryMicroseconds,
        machine.barrierCycles}) {
    if (!std::isfinite(number) || number <= 0)
      fail("a Machine's numbers must be positive, but one is {}", number);
  }
}

const Device& Runtime::device() const {
  if (!hasDevice())
    fail("an offline Context only compiles; to run kernels, use Context() or Context::host()");
  return *device_;
}

KernelRequest Runtime::generateRequest(const Problem& problem, const Schedule& schedule,
                                       int clusterLimit) const {
  KernelRequest request{.problem = std::make_shared<const Problem>(problem),
                        .record = KernelRecord::of(problem, schedule)};
  request.key.assign(problem, schedule, clusterLimit);
  Target target = target_;
  target.maxCluster = clusterLimit;
  request.program = generateFor(target, problem, schedule);
  return request;
}

Program Runtime::generateFor(const Target& target, const Problem& problem, const Schedule& schedule) const {
  if (const Schedule* found = tuned_.find(problem, schedule)) {
    try {
      Schedule tuned = *found;
      tuned.dependentLaunch = schedule.dependentLaunch;
      Program program = generate(problem, target, tuned);
      program.explanation.insert(program.explanation.find('\n') + 1, "schedule   from the tuning table\n");
      return program;
    } catch (const ArgumentError& error) {  // For example, its clusters do not fit a green context.
      cache_.log(fmt::format("{}: the tuned schedule is not used: {}", problem.describe(), error.what()));
    }
  } else {
    for (const std::string& message : tuned_.mistypedFor(problem, schedule)) warn_(message);
  }
  return generate(problem, target, schedule);
}

SharedExecutable Runtime::prepare(const Problem& problem, const Schedule& schedule, int clusterLimit) {
  if (schedule.fit == Fit::anyLength && !problem.isAnyLength)
    return prepare(representativeFor(problem, boundFor(problem), problem.rowCount()), schedule, clusterLimit);
  thread_local ProblemKey key;
  key.assign(problem, schedule, clusterLimit);
  if (SharedExecutable found = find(key)) return found;
  Fallbacks& fallbacks = schedule.fit == Fit::exact ? exactFallbacks_ : fallbacks_;
  if (cache_.isFrozen()) {
    const std::shared_lock lock(mutex_);
    if (const auto found = fallbacks.find(key.bytes()); found != fallbacks.end()) {
      cache_.countMemoryHit();
      return found->second;
    }
  }
  try {
    return loadOrAdapt(problem, schedule, clusterLimit, key);
  } catch (const FrozenError& error) {
    const SharedExecutable other = findFallback(problem, schedule, clusterLimit);
    if (other == nullptr) refuse(error, problem, schedule, clusterLimit);
    cache_.log(fmt::format("{}: frozen, so served by a more general kernel", problem.describe()));
    // The key is thread-local, and the log's callback may have made calls that overwrote it.
    key.assign(problem, schedule, clusterLimit);
    const std::unique_lock lock(mutex_);
    if (fallbacks.size() >= kMaxFallbacks) fallbacks.clear();
    return fallbacks[key.bytes()] = other;
  }
}

void Runtime::refuse(const FrozenError& error, const Problem& problem, const Schedule& schedule,
                     int clusterLimit) {
  const std::shared_lock lock(mutex_);
  const std::span<const KernelRecord> bundled =
      bundle_ ? bundle_->records() : std::span<const KernelRecord>();
  std::vector<const KernelRecord*> records;
  records.reserve(kernels_.size() + bundled.size());
  for (const auto& [key, cached] : kernels_) records.push_back(&cached.record);
  for (const KernelRecord& record : bundled) records.push_back(&record);
  std::string message = error.what();
  if (const std::string contrast = diffWithNearest(problem, schedule, records); !contrast.empty())
    message += ". " + contrast;
  if (clusterLimit < target_.maxCluster)
    message += fmt::format(". This stream takes clusters of only {} blocks, so warm up for that `maxCluster`",
                           clusterLimit);
  throw FrozenError(message);
}

SharedExecutable Runtime::loadOrAdapt(const Problem& problem, const Schedule& schedule, int clusterLimit,
                                      const ProblemKey& exact) {
  if (!adapts(problem, schedule) || tuned_.find(problem, schedule) != nullptr)
    return load(generateRequest(problem, schedule, clusterLimit));
  // Returns the representative's kernel if it is loaded already, or if the quota of exact kernels is used up.
  // Otherwise returns null, and the call gets an exact kernel.
  const auto anyLengthKernel = [&](const Problem& representative, std::string_view own) -> SharedExecutable {
    thread_local ProblemKey key;
    key.assign(representative, schedule, clusterLimit);
    if (SharedExecutable found = find(key)) return found;
    if (cache_.isFrozen() || admitsExactKernel(own, key)) return nullptr;
    try {
      return load(generateRequest(representative, schedule, clusterLimit));
    } catch (const ArgumentError&) {  // The bound exceeds a limit that the real length does not.
      return nullptr;
    }
  };
  const Problem representative = representativeFor(problem, boundFor(problem), problem.rowCount());
  if (SharedExecutable forAnyLength = anyLengthKernel(representative, exact.withoutRowCount()))
    return forAnyLength;
  if (supportsAnyK(problem) && problem.k > 1) {
    if (SharedExecutable forAnyK =
            anyLengthKernel(withAnyK(representative, ceilPow2(problem.k)), std::to_string(problem.k)))
      return forAnyK;
  }
  return load(generateRequest(problem, schedule, clusterLimit));
}

std::vector<SharedExecutable> Runtime::prepareEach(std::span<const Problem> problems,
                                                   const Schedule& schedule, int clusterLimit) {
  std::vector<SharedExecutable> executables;
  std::vector<KernelRequest> missing;
  ProblemKey key;
  for (const Problem& problem : problems) {
    key.assign(problem, schedule, clusterLimit);
    if (!executables.emplace_back(cache_.isFrozen() ? prepare(problem, schedule, clusterLimit) : find(key)))
      missing.push_back(generateRequest(problem, schedule, clusterLimit));
  }
  if (missing.empty()) return executables;
  for (SharedExecutable& made : prepareAll(missing, Keep::whileUsed))
    *std::ranges::find(executables, nullptr) = std::move(made);
  return executables;
}

std::vector<SharedExecutable> Runtime::prepareAll(std::span<const KernelRequest> requests, Keep keep) {
  std::vector<SharedExecutable> executables(requests.size());
  inParallel(requests.size(), [&](std::size_t i) {
    try {
      executables[i] = load(requests[i], keep);
    } catch (const FrozenError& error) {
      refuse(error, *requests[i].problem, requests[i].record.schedule, target_.maxCluster);
    }
  });
  return executables;
}

void Runtime::compileForOtherMachines(std::span<const KernelRequest> requests) {
  for (Target other = target_; const Machine& machine : machinesOf(target_.name)) {
    if (machine == target_.machine) continue;
    other.machine = machine;
    inParallel(requests.size(), [&](std::size_t i) {
      Program program = generateFor(other, *requests[i].problem, requests[i].record.schedule);
      if (program.source != requests[i].program.source) cache_.get(std::move(program));
    });
  }
}

SharedExecutable Runtime::find(const ProblemKey& key) {
  const std::shared_lock lock(mutex_);
  const auto found = kernels_.find(key.bytes());
  if (found == kernels_.end()) return nullptr;
  found->second.lastUse.store(clock_, std::memory_order_relaxed);
  cache_.countMemoryHit();
  return found->second.executable;
}

SharedExecutable Runtime::load(const KernelRequest& request, Keep keep) {
  SharedExecutable executable = cache_.get(request.program);
  const std::unique_lock lock(mutex_);
  CachedKernel& cached = kernels_[request.key.bytes()];
  cached.executable = executable;
  cached.kind = request.key.kind();
  cached.problem = request.problem;
  cached.record = request.record;
  cached.keep = std::max(cached.keep, keep);
  cached.lastUse = clock_ + 1;
  clock_ += 2;  // Later hits then count as more recent than this kernel.
  evict();
  return executable;
}

bool Runtime::admitsExactKernel(std::string_view own, const ProblemKey& anyLength) {
  const std::unique_lock lock(mutex_);
  if (admitted_.size() > kExactPerBound * std::max(maxKernels_, ContextOptions().maxKernels))
    admitted_.clear();
  std::unordered_set<std::string>& problems = admitted_[std::string(anyLength.withoutRowCount())];
  const std::string problem(own);
  if (problems.size() < kExactPerBound) problems.insert(problem);
  return problems.contains(problem);
}

/// Drops the kernel that was used longest ago, if there are too many. A Plan or a running call holds its own
/// reference, so its kernel stays alive.
void Runtime::evict() {
  const auto mayGo = [](const auto& cached) { return cached.second.keep == Keep::whileUsed; };
  if (std::cmp_less_equal(std::ranges::count_if(kernels_, mayGo), maxKernels_)) return;
  kernels_.erase(std::ranges::min_element(kernels_, {}, [&](const auto& cached) {
    return std::pair(!mayGo(cached), cached.second.lastUse.load());
  }));
}

}  // namespace xorlane
