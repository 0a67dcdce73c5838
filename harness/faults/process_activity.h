// Telling from outside whether a process is working, or is waiting for another one.
#pragma once

#include <sys/types.h>

namespace harness {

// Returns the processor time that all threads of the process have used, or 0 if it is gone.
double cpu_seconds(pid_t process);

// Returns how long the thread has been ready to run but has had no core, or 0 if that is not known.
double seconds_in_run_queue(pid_t thread);

// Whether the thread is in a call that ends by itself: a sleep or a sync.
bool is_sleeping_or_at_disk(pid_t thread);

// Whether the thread is running, ready to run, or waiting for the disk.
bool is_runnable(pid_t thread);

// Whether, at this instant, no thread of the process is runnable and its main thread is not merely
// sleeping. A process that is gone counts as blocked.
bool is_blocked(pid_t process);

// Returns the parent of the process, or 0 if it is gone.
pid_t parent_of(pid_t process);

}  // namespace harness
