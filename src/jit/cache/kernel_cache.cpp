#include "jit/cache/kernel_cache.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "jit/system.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

std::function<void(std::string_view)> logOf(const ContextOptions& options) {
  if (!options.log && environment("XORLANE_LOG").value_or("0") == "0")
    return [](std::string_view /*line*/) {};
  return warningsOf(options);
}

}  // namespace

std::function<void(std::string_view)> warningsOf(const ContextOptions& options) {
  if (options.log) return options.log;
  return [](std::string_view line) { std::fputs(fmt::format("xorlane: {}\n", line).c_str(), stderr); };
}

KernelCache::KernelCache(const Device* device, OpenCompiler openCompiler, const Bundle* bundle,
                         const ContextOptions& options)
    : device_(device),
      openCompiler_(std::move(openCompiler)),
      bundle_(bundle),
      disk_(options.cacheDir.value_or(DiskCache::defaultFolder()),
            options.maxCacheBytes ? *options.maxCacheBytes : DiskCache::defaultMaxBytes()),
      log_(logOf(options)) {
  freeze(bundle != nullptr);
}

const Compiler* KernelCache::openedCompiler() const {
  const std::shared_lock<std::shared_mutex> lock(mutex_);
  return compiler_.get();
}

std::string KernelCache::compiler() const {
  const Compiler* opened = openedCompiler();
  const std::string identity = opened != nullptr    ? opened->identity(false)
                               : bundle_ != nullptr ? bundle_->origin().compiler
                                                    : "";
  return identity.substr(0, identity.find('\n'));
}

void KernelCache::freeze(bool frozen) {
  if (!frozen && openCompiler_ && openedCompiler() == nullptr) {
    std::unique_ptr<Compiler> opened = openCompiler_();
    const std::scoped_lock lock(mutex_);
    if (!compiler_) compiler_ = std::move(opened);
  }
  frozen_ = frozen;
}

void KernelCache::refuse(const std::string& title, const std::string& key) const {
  fail<FrozenError>(
      "the Context is frozen, and has no kernel for {}; {}", title,
      bundle_ != nullptr
          ? bundle_->remedy()
          : disk_.whyUnusable(key).value_or(
                "add this call to the warm-up, with the same arrays, types, strides, options and schedule"));
}

std::shared_ptr<KernelCache::Build> KernelCache::buildFor(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Build> build = builds_[key].lock();
  if (build == nullptr || build->process != getpid()) {
    builds_[key] = build = std::make_shared<Build>();
    build->process = getpid();
    std::erase_if(builds_, [](const auto& entry) { return entry.second.expired(); });
  }
  return build;
}

SharedExecutable KernelCache::get(Program program) {
  if (!openCompiler_) fail("a preview compiles nothing; make a CustomKernel with another Context");
  const auto start = std::chrono::steady_clock::now();
  const std::string title = program.explanation.substr(0, program.explanation.find('\n'));
  const std::string* bundled = bundle_ != nullptr ? bundle_->find(program.source) : nullptr;
  const Compiler* compiler = openedCompiler();
  if (bundled == nullptr && compiler == nullptr) refuse(title, "");
  const std::string key = hashOf(
      bundled != nullptr ? program.source : compiler->identity(program.isCustom) + '\0' + program.source);
  const std::shared_ptr<Build> build = buildFor(key);
  const std::scoped_lock lock(build->building);
  if (std::optional<Executable>& built = build->executable) {
    countMemoryHit();
    return {build, &*built};
  }

  std::string_view outcome = bundled != nullptr ? "loaded from the bundle" : "loaded from the cache";
  std::optional<std::string> binary = bundled != nullptr ? *bundled : disk_.find(key);
  if (binary) {
    ++diskHits_;
  } else {
    if (frozen_) refuse(title, key);
    binary = compiler->compile(program);
    ++compiles_;
    outcome = disk_.store(key, *binary) ? "compiled" : "compiled, with no usable cache folder to keep it in,";
  }
  std::unique_ptr<Module> module = device_ != nullptr ? device_->load(*binary, program.kernels) : nullptr;
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  log_(fmt::format("{}: {} in {:.1f} ms ({})", title, outcome, time.count(), key));
  return {build,
          &build->executable.emplace(Executable{std::move(program), std::move(*binary), std::move(module)})};
}

}  // namespace xorlane
