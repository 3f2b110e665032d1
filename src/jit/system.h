// The operating system, as the back ends use it.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace xorlane {

/// Empty if the variable is unset or blank.
std::optional<std::string> environment(const char* name);

/// Empty if the file cannot be read.
std::string readFile(const std::filesystem::path& path);
bool writeFile(const std::filesystem::path& path, std::string_view bytes);
/// Up to `limit` bytes of a file that the caller named. Throws ArgumentError with the system's reason.
std::string readGivenFile(const std::filesystem::path& path, std::size_t limit);
/// Whoever reads it meanwhile gets all of the old one or all of the new. Throws likewise.
void replaceGivenFile(const std::filesystem::path& path, std::string_view bytes);
/// Throws UnavailableError with the system's reason.
void writeTemporaryFile(const std::filesystem::path& path, std::string_view bytes);

/// A private folder that goes with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Calls `work` with each number below `count`, on all cores. Throws the first error, once all are done.
void inParallel(std::size_t count, const std::function<void(std::size_t)>& work);

struct ProcessResult {
  bool succeeded;
  std::string output;  ///< Both streams.
};
/// Runs a program from the PATH, with no shell. Empty if it cannot be started.
std::optional<ProcessResult> runProcess(const std::vector<std::string>& command);

/// Only the file that `variable` names, if it is set, and otherwise the `usual` ones.
std::vector<std::string> libraryNames(const char* variable, std::vector<std::string> usual);

/// It stays loaded unless told otherwise: drivers and compilers leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// Takes one of `names` that the process has loaded, since a second runtime would not know the first one's
  /// streams. Otherwise it loads the first that it can, or throws UnavailableError with `remedy`.
  SharedLibrary(const std::vector<std::string>& names, std::string_view remedy);
  static std::optional<SharedLibrary> tryToLoad(const std::string& name);

  template <class Signature>
  Signature* function(const std::string& name) const {
    return reinterpret_cast<Signature*>(symbol(name));
  }
  void* symbol(const std::string& name) const;
  /// The file that defines `name`, with links resolved.
  std::filesystem::path fileOf(const std::string& name) const;
  void unload() const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_ = nullptr;
};

}  // namespace xorlane
