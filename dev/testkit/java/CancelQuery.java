import java.sql.DriverManager;
import java.sql.SQLException;

/** Logs in at each JDBC URL, cancels a long query, and prints its SQLSTATE and the result of the next query. */
public class CancelQuery {
    public static void main(String[] urls) throws SQLException {
        for (String url : urls) {
            try (var connection = DriverManager.getConnection(url); var statement = connection.createStatement()) {
                statement.setQueryTimeout(1);
                try {
                    statement.execute("select pg_sleep(50)");
                } catch (SQLException cancelled) {
                    System.out.print(cancelled.getSQLState());
                }
                statement.setQueryTimeout(0);
                var rows = statement.executeQuery("select current_user");
                rows.next();
                System.out.println(" " + rows.getString(1));
            }
        }
    }
}
