/* DROP OWNED and DROP ROLE, which the objects that Freshet keeps for a role would make fail. */
#ifndef DVM_COMMANDS_ROLES_H
#define DVM_COMMANDS_ROLES_H

#include "dvm/commands/commands.h"

Runner roles_drop;

#endif
