// Copies between Python's buffers and mapped memory. One core is slower than the bus, so several
// share a large copy.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <mutex>
#include <thread>

#include "process.hpp"

namespace gcb {

// The memory of a C-contiguous Python object.
struct HostBytes : Py_buffer {
    HostBytes(pybind11::handle object, int flags) {
        if (PyObject_GetBuffer(object.ptr(), this, flags)) throw pybind11::error_already_set();
    }
    HostBytes(const HostBytes&) = delete;
    ~HostBytes() { PyBuffer_Release(this); }
};

// Work on a range of bytes, of which any thread may take the next slice.
struct Slices {
    size_t bytes, slice;
    std::function<void(size_t start, size_t bytes)> work;
    std::atomic<size_t> taken{0}, done{0};

    void take() {
        for (size_t at; (at = taken.fetch_add(slice)) < bytes; done += slice)
            work(at, std::min(slice, bytes - at));
    }
};

// Threads that sleep until there are slices to take. Nobody waits for one to start or wake, which
// can take milliseconds on a busy machine.
class Helpers {
  public:
    static void run(size_t bytes, size_t slice, decltype(Slices::work) work) {
        refuseAfterFork();
        static auto* const helpers = new Helpers;  // Never destroyed: its threads outlive main.
        const std::shared_ptr<Slices> slices(new Slices{bytes, slice, std::move(work)});
        withoutGil([&] {
            helpers->post(slices);
            slices->take();
            while (slices->done < bytes) std::this_thread::yield();
        });
    }

  private:
    static constexpr unsigned maxThreads = 8;
    std::mutex mutex;
    std::condition_variable posted;
    std::shared_ptr<Slices> latest;

    Helpers() {
        const unsigned threads = std::min(std::thread::hardware_concurrency(), maxThreads);
        try {
            for (unsigned i = 1; i < threads; ++i) std::thread([this] { serve(); }).detach();
        } catch (const std::system_error&) {  // The process may start no more. Fewer will do.
        }
    }

    void post(std::shared_ptr<Slices> slices) {
        std::unique_lock lock(mutex);
        latest = slices;
        lock.unlock();
        posted.notify_all();
    }

    void serve() {
        for (std::shared_ptr<Slices> slices;; slices->take()) {
            std::unique_lock lock(mutex);
            // An untimed wait would make the wheel need libstdc++ 12.
            while (latest == slices) posted.wait_for(lock, std::chrono::hours(24));
            slices = latest;
        }
    }
};

inline void copyOnHost(void* to, const void* from, size_t bytes) {
    constexpr size_t worthSharing = 1 << 19, slice = 1 << 16;
    if (bytes < worthSharing) return void(std::memcpy(to, from, bytes));
    Helpers::run(bytes, slice, [=](size_t at, size_t count) {
        std::memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at, count);
    });
}

// Makes the system supply the pages of an array that is about to be overwritten. Threads that meet
// in a new huge page would each clear one, so here they keep a huge page apart.
inline void touchPages(pybind11::handle array) {
    const HostBytes host(array, PyBUF_WRITABLE);
    constexpr size_t page = 1 << 12, hugePage = 1 << 21;
    Helpers::run(host.len, hugePage, [&](size_t at, size_t count) {
        for (size_t i = 0; i < count; i += page) static_cast<char*>(host.buf)[at + i] = 0;
    });
}

}  // namespace gcb
