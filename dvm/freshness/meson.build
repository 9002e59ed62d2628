dvm_sql += files('dependency_facts.sql')
dvm_sources += files('dependency_map.c', 'freshness.c', 'logins.c', 'mentions.c')
