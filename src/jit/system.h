// The operating system's services that the runtime needs: the environment, files, threads, processes and
// shared libraries.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace xorlane {

/// The value of an environment variable, or nothing if it is unset or empty.
std::optional<std::string> environment(const char* name);

/// Returns an empty string if the file cannot be read.
std::string readFile(const std::filesystem::path& path);
bool writeFile(const std::filesystem::path& path, std::string_view bytes);
/// Reads up to `limit` bytes of a file that the user named. Throws ArgumentError with the system's reason.
std::string readGivenFile(const std::filesystem::path& path, std::size_t limit);
/// Replaces a file that the user named, atomically: a reader gets all of the old file or all of the new.
/// Throws ArgumentError with the system's reason.
void replaceGivenFile(const std::filesystem::path& path, std::string_view bytes);
/// Throws UnavailableError with the system's reason.
void writeTemporaryFile(const std::filesystem::path& path, std::string_view bytes);

/// A private folder in TMPDIR, which the destructor deletes.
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

/// Calls `work` with each number below `count`, on all cores. If any calls throw, it finishes the others and
/// then throws the first error.
void inParallel(std::size_t count, const std::function<void(std::size_t)>& work);

struct ProcessResult {
  bool succeeded;
  std::string output;  ///< Standard output and standard error together.
};
/// Runs a program from the PATH, with no shell. Returns nothing if the program cannot be started.
std::optional<ProcessResult> runProcess(const std::vector<std::string>& command);

/// The names to try for a library: the path in the environment `variable` if that is set, and otherwise
/// `usual`.
std::vector<std::string> libraryNames(const char* variable, std::vector<std::string> usual);

/// A library from `dlopen`. It stays loaded until `unload`, because drivers and compilers leave threads and
/// exit handlers behind.
class SharedLibrary {
 public:
  /// Prefers one of `names` that the process has loaded already, because a second GPU runtime would not know
  /// the first one's streams. Otherwise it loads the first that it can, or throws UnavailableError with
  /// `remedy`.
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
