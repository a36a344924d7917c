#pragma once

#include <string>

#include "attn_run/hub/hub.h"
#include "folder_files.h"

namespace attn_run {

// A Hub repository as a model's folder. `name` is for messages.
Folder hub_folder(const std::string& name, HubRepo repo);

}  // namespace attn_run
