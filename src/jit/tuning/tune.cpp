#include "xorlane/tune.h"

#include <unordered_set>

#include "codegen/schedule/neighbours.h"
#include "jit/call/summary.h"
#include "jit/system.h"
#include "jit/tuning/timing_harness.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kMostRounds = 4;
/// A smaller gain may be noise.
constexpr double kLeastGain = 1.02;
constexpr int kRetimings = 3;

/// Starts from the default schedule, and moves to its fastest neighbour until no neighbour is faster.
class HillClimb {
 public:
  HillClimb(const Context& context, const RecordedCall& recorded, Tuning& state, std::function<void()> report)
      : runtime_(runtimeOf(context)),
        problem_(recorded.problem),
        target_(context.target()),
        state_(state),
        report_(std::move(report)),
        harness_(context, recorded) {
    target_.maxCluster = runtime_.clusterLimit(nullptr);
    default_ = best_ = runtime_.cache().get(generate(problem_, target_, recorded.schedule));
    seen_.insert(hashOf(default_->program.source));
  }

  std::optional<Schedule> findFaster() {
    expected_ = harness_.resultsOf(*default_);
    state_.before = state_.after = harness_.microsecondsOf(*default_);
    report_();
    for (int round = 0; round < kMostRounds; ++round) {
      const SharedExecutable start = best_;
      for (const SharedExecutable& candidate : compileNeighbours()) {
        if (candidate) tryCandidate(candidate);
        report_();
      }
      if (best_ == start) break;
    }
    if (best_ != default_ && staysFaster()) return best_->program.schedule;
    state_.after = state_.before;
    return std::nullopt;
  }

 private:
  /// Compiles the neighbours of the best schedule that have not been tried. One that fails to compile gives
  /// null.
  std::vector<SharedExecutable> compileNeighbours() {
    std::vector<Program> programs = neighboursOf(best_->program, problem_, target_);
    std::erase_if(programs, [&](const Program& each) { return !seen_.insert(hashOf(each.source)).second; });
    std::vector<SharedExecutable> compiled(programs.size());
    inParallel(programs.size(), [&](std::size_t i) {
      try {
        compiled[i] = runtime_.cache().get(std::move(programs[i]));
      } catch (const CompileError&) {  // NOLINT(bugprone-empty-catch): it may have too few registers.
      }
    });
    return compiled;
  }

  void tryCandidate(const SharedExecutable& candidate) {
    const double time = harness_.microsecondsOf(*candidate);
    ++state_.candidates;
    if (time * kLeastGain > state_.after) return;
    if (harness_.agree(harness_.resultsOf(*candidate), expected_)) {
      best_ = candidate;
      state_.after = time;
    } else {
      state_.wrong.push_back(candidate->program.explanation);
    }
  }

  /// Times the winner against the default again. The best of many times is partly luck, and the GPU's clocks
  /// may have changed since the default was timed.
  bool staysFaster() {
    for (int i = 0; i < kRetimings; ++i) {
      state_.before = harness_.microsecondsOf(*default_);
      state_.after = harness_.microsecondsOf(*best_);
      if (state_.after * kLeastGain > state_.before) return false;
    }
    return true;
  }

  Runtime& runtime_;
  const Problem& problem_;
  Target target_;
  Tuning& state_;
  const std::function<void()> report_;
  TimingHarness harness_;
  TimingHarness::Results expected_;
  SharedExecutable default_;
  SharedExecutable best_;
  std::unordered_set<std::string> seen_;
};

double inHundredths(double time) { return std::round(time * 100) / 100; }

}  // namespace

std::vector<Tuning> tune(const Context& context, const std::filesystem::path& table,
                         const std::function<void(const Context&)>& calls,
                         const std::function<void(const Tuning&)>& progress) {
  runtimeOf(context).device();  // Throws for an offline Context.
  if (runtimeOf(context).cache().isFrozen()) fail<FrozenError>("tuning compiles, but the Context is frozen");
  const std::shared_ptr<Rehearsal> rehearsal = rehearse(context, calls);
  std::error_code absent;
  const std::uintmax_t bytes = std::filesystem::file_size(table, absent);
  TuningTable kept = absent || bytes == 0 ? TuningTable{context.target().name} : TuningTable::read(table);
  kept.checkFits(context.target(), table);
  kept.write(table);  // Writing now reports an unwritable file before any time is spent.

  std::vector<Tuning> all;
  for (const RecordedCall& recorded : rehearsal->calls) {
    Tuning state{.call = static_cast<int>(all.size()),
                 .calls = static_cast<int>(rehearsal->calls.size()),
                 .problem = CallSummary::of(recorded.problem, recorded.schedule).text(),
                 .leftAlone = std::string(whyNotTunable(recorded.problem, recorded.schedule))};
    const auto report = [&] {
      if (progress) progress(state);
    };
    const auto isAlike = [&](const Tuning& done) {
      return done.problem == state.problem && done.leftAlone.empty();
    };
    if (state.leftAlone.empty() && std::ranges::any_of(all, isAlike))
      state.leftAlone = "it shares an earlier call's kernel";
    if (recorded.tensors[0].second.size() == 0) state.leftAlone = "it is empty";
    if (state.leftAlone.empty()) {
      std::optional<Schedule> faster = HillClimb(context, recorded, state, report).findFaster();
      std::erase_if(kept.schedules, [&](const TunedSchedule& old) { return old.problem == state.problem; });
      if (faster) {
        // Each call chooses `fit` and `dependentLaunch`, so the table does not.
        faster->fit = Fit::adaptive;
        faster->dependentLaunch = false;
        kept.schedules.push_back({state.problem, !isBuiltIn(*recorded.definition), context.name(),
                                  inHundredths(state.before), inHundredths(state.after), *faster});
      }
      kept.write(table);
    }
    state.isDone = true;
    report();
    all.push_back(std::move(state));
  }
  return all;
}

}  // namespace xorlane
