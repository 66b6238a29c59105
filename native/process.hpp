// What the rest of the glue needs to know about the process: forks and the GIL.
#pragma once

#include <pybind11/pybind11.h>

#include <atomic>
#include <exception>
#include <memory>
#include <stdexcept>

namespace gcb {

struct DeviceError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Set in a child forked after Vulkan was started. The driver's threads and mappings are not there.
inline bool forked = false;

inline void refuseAfterFork() {
    if (forked)
        throw DeviceError(
            "Vulkan was started before this process was forked and cannot be used in the child; "
            "use multiprocessing's 'spawn' or 'forkserver' method, or fork before using a device");
}

template <typename T>
inline std::atomic<long> live{0};

// Makes a counted object that a forked child leaks rather than destroys.
template <typename T, typename... Args>
std::shared_ptr<T> own(Args&&... args) {
    refuseAfterFork();
    T* made = new T(std::forward<Args>(args)...);
    ++live<T>;
    return std::shared_ptr<T>(made, [](T* object) {
        --live<T>;
        if (!forked) delete object;
    });
}

// Not a scope guard: taking the GIL back during interpreter shutdown ends a daemon thread by
// unwinding it, which aborts the process if it happens inside a destructor.
template <typename Work>
void withoutGil(Work work) {
    PyThreadState* state = PyEval_SaveThread();
    std::exception_ptr failure;
    try {
        work();
    } catch (const std::exception&) {
        failure = std::current_exception();
    }
    PyEval_RestoreThread(state);
    if (failure) std::rethrow_exception(failure);
}

}  // namespace gcb
