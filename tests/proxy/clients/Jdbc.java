// Creates, reads and drops a stream table. Arguments: a JDBC URL, a user and a password.
import java.sql.*;

public class Jdbc {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection =
                 DriverManager.getConnection(arguments[0], arguments[1], arguments[2]);
             Statement statement = connection.createStatement()) {
            statement.execute("CREATE STREAM TABLE s AS SELECT sum(n) FROM source");

            // From the fifth time on, the driver prepares statements by name.
            connection.setAutoCommit(false);
            try (PreparedStatement insert =
                     connection.prepareStatement("INSERT INTO source VALUES (?)");
                 PreparedStatement refresh = connection.prepareStatement("REFRESH STREAM TABLE s")) {
                for (int n = 4; n <= 10; n++) {
                    insert.setInt(1, n);
                    insert.executeUpdate();
                    refresh.execute();
                }
            }
            connection.commit();

            statement.setFetchSize(1);
            for (String sql : new String[] {"TABLE s", "SHOW STREAM TABLES"})
                try (ResultSet rows = statement.executeQuery(sql)) {
                    while (rows.next())
                        System.out.println(rows.getString(1));
                }
            statement.addBatch("DROP STREAM TABLE s");
            statement.executeBatch();
            connection.commit();
        }
    }
}
