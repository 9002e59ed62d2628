/* The text of --help. */
#include "conf/help.h"

#include "conf/definitions.h"

void
help_print(FILE *output)
{
    (void)fputs("Freshet adds stream tables to PostgreSQL, as a proxy in front of it.\n\n"
                "Usage: freshet --upstream CONNINFO [FLAG]...\n"
                "       freshet COMMAND [FLAG]...\n\n"
                "Commands, which act on the upstream's database:\n",
                output);
    for (Subcommand known = 1; known < SUBCOMMAND_COUNT; known++) {
        const SubcommandDefinition *command = &subcommand_definitions[known];
        (void)fprintf(output, "  %s%s%s\n        %s\n", command->name, *command->form ? " " : "",
                      command->form, command->help);
    }
    (void)fputs("\nFlags:\n", output);
    for (const Definition *definition = definitions; definition->name; definition++) {
        (void)fputs("  --", output);
        for (const char *c = definition->name; *c; c++)
            (void)fputc(*c == '_' ? '-' : *c, output);
        if (definition->form)
            (void)fprintf(output, " %s", definition->form);
        if (definition->initial)
            (void)fprintf(output, "  (default %s)", definition->initial);
        (void)fprintf(output, "\n        %s\n", definition->help);
    }
    (void)fputs("\nEach flag of the proxy is also a key of the INI file (tls_cert) and a variable "
                "(FRESHET_TLS_CERT).\n",
                output);
}
