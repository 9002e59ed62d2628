/*
 * Capture by comparison. The copy is a stage of the stream table, so there is nothing to install.
 */
#include "dvm/capture/driver.h"

const CaptureDriver comparison_driver = {.name = "comparison"};
