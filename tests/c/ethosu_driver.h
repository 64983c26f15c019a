/* A stand-in for the part of Arm's core driver API that the firmware calls. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ethosu_driver *ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver *driver);
int ethosu_invoke_async(struct ethosu_driver *driver, const void *payload, const int bytes,
                        uint64_t *const bases, const size_t *sizes, const int count, void *user);
int ethosu_wait(struct ethosu_driver *driver, bool block);
